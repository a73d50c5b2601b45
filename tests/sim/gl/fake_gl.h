/* A fake EGL and GL in one library, sim/gl/libEGL.so.1. It keeps names, sizes, bindings and the
 * error flag, and draws nothing. Use this header in place of the real ones, not beside them.
 *
 * eglCreateContext gives GL 4.6 unless its attributes name a version. Before 4.5 there is no direct
 * state access: eglGetProcAddress still finds those functions, as under libglvnd, but they raise
 * GL_INVALID_OPERATION. The objects of a share group are not locked; use one thread at a time. */
#ifndef FAKE_GL_H
#define FAKE_GL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef void *EGLDisplay, *EGLConfig, *EGLContext, *EGLSurface;
typedef unsigned EGLBoolean, GLenum, GLuint;
typedef int EGLint, GLint, GLsizei;
typedef unsigned char GLboolean, GLubyte;
typedef int64_t GLint64;
typedef ptrdiff_t GLsizeiptr;
typedef void (*fake_gl_function)(void);

enum {
    EGL_NONE = 0x3038,
    EGL_CONTEXT_MAJOR_VERSION = 0x3098,
    EGL_CONTEXT_MINOR_VERSION = 0x30FB,
    EGL_CONTEXT_OPENGL_PROFILE_MASK = 0x30FD,
    EGL_OPENGL_API = 0x30A2,

    GL_NO_ERROR = 0,
    GL_INVALID_ENUM = 0x500,
    GL_INVALID_VALUE = 0x501,
    GL_INVALID_OPERATION = 0x502,
    GL_OUT_OF_MEMORY = 0x505,

    GL_VENDOR = 0x1F00,
    GL_VERSION = 0x1F02,
    GL_EXTENSIONS = 0x1F03,
    GL_MAJOR_VERSION = 0x821B,
    GL_NUM_EXTENSIONS = 0x821D,
    GL_CONTEXT_FLAGS = 0x821E,
    GL_CONTEXT_PROFILE_MASK = 0x9126,
    GL_CONTEXT_CORE_PROFILE_BIT = 1,
    GL_CONTEXT_COMPATIBILITY_PROFILE_BIT = 2,

    GL_ARRAY_BUFFER = 0x8892,
    GL_ARRAY_BUFFER_BINDING = 0x8894,
    GL_ELEMENT_ARRAY_BUFFER = 0x8893,
    GL_ELEMENT_ARRAY_BUFFER_BINDING = 0x8895,
    GL_PIXEL_PACK_BUFFER = 0x88EB,
    GL_PIXEL_PACK_BUFFER_BINDING = 0x88ED,
    GL_PIXEL_UNPACK_BUFFER = 0x88EC,
    GL_PIXEL_UNPACK_BUFFER_BINDING = 0x88EF,
    GL_COPY_READ_BUFFER = 0x8F36,
    GL_COPY_READ_BUFFER_BINDING = 0x8F36,
    GL_TEXTURE_2D = 0xDE1,
    GL_TEXTURE_BINDING_2D = 0x8069,
    GL_TEXTURE_3D = 0x806F,
    GL_TEXTURE_BINDING_3D = 0x806A,
    GL_RENDERBUFFER = 0x8D41,
    GL_RENDERBUFFER_BINDING = 0x8CA7,

    GL_BUFFER_SIZE = 0x8764,
    GL_STATIC_DRAW = 0x88E4,

    GL_TEXTURE_WIDTH = 0x1000,
    GL_TEXTURE_HEIGHT = 0x1001,
    GL_TEXTURE_DEPTH = 0x8071,
    GL_TEXTURE_INTERNAL_FORMAT = 0x1003,
    GL_TEXTURE_RED_SIZE = 0x805C, /* green, blue, alpha, luminance and intensity follow */
    GL_TEXTURE_LUMINANCE_SIZE = 0x8060,
    GL_TEXTURE_INTENSITY_SIZE = 0x8061,
    GL_TEXTURE_COMPRESSED = 0x86A1,
    GL_TEXTURE_DEPTH_SIZE = 0x884A,
    GL_TEXTURE_STENCIL_SIZE = 0x88F1,
    GL_TEXTURE_SAMPLES = 0x9106,

    GL_RENDERBUFFER_SAMPLES = 0x8CAB,
    GL_RENDERBUFFER_WIDTH = 0x8D42,
    GL_RENDERBUFFER_HEIGHT = 0x8D43,
    GL_RENDERBUFFER_INTERNAL_FORMAT = 0x8D44,
    GL_RENDERBUFFER_RED_SIZE = 0x8D50, /* green, blue, alpha, depth and stencil follow */
    GL_RENDERBUFFER_STENCIL_SIZE = 0x8D55,

    GL_RED = 0x1903,
    GL_RGBA = 0x1908,
    GL_LUMINANCE8 = 0x8040,
    GL_LUMINANCE16_ALPHA16 = 0x8048,
    GL_INTENSITY16 = 0x804D,
    GL_R8 = 0x8229,
    GL_R32F = 0x822E,
    GL_RGBA8 = 0x8058,
    GL_RGBA16F = 0x881A,
    GL_RGBA32F = 0x8814
};

EGLDisplay eglGetDisplay(void *native);
EGLBoolean eglInitialize(EGLDisplay display, EGLint *major, EGLint *minor);
EGLBoolean eglBindAPI(unsigned api);
EGLContext eglCreateContext(EGLDisplay display, EGLConfig config, EGLContext share,
                            const EGLint *attributes);
EGLBoolean eglDestroyContext(EGLDisplay display, EGLContext context);
EGLBoolean eglMakeCurrent(EGLDisplay display, EGLSurface draw, EGLSurface read, EGLContext context);
EGLContext eglGetCurrentContext(void);
fake_gl_function eglGetProcAddress(const char *name);

GLenum glGetError(void);
const GLubyte *glGetString(GLenum name);
const GLubyte *glGetStringi(GLenum name, GLuint index);
void glGetIntegerv(GLenum name, GLint *value);

void glGenBuffers(GLsizei count, GLuint *names);
GLboolean glIsBuffer(GLuint name);
void glBindBuffer(GLenum target, GLuint name);
void glBufferData(GLenum target, GLsizeiptr size, const void *data, GLenum usage);
void glGetBufferParameteriv(GLenum target, GLenum parameter, GLint *value);
void glGetBufferParameteri64v(GLenum target, GLenum parameter, GLint64 *value);
void glGetNamedBufferParameteri64v(GLuint name, GLenum parameter, GLint64 *value);

void glGenTextures(GLsizei count, GLuint *names);
GLboolean glIsTexture(GLuint name);
void glBindTexture(GLenum target, GLuint name);
void glTexStorage2D(GLenum target, GLsizei levels, GLenum format, GLsizei width, GLsizei height);
void glTexStorage3D(GLenum target, GLsizei levels, GLenum format, GLsizei width, GLsizei height,
                    GLsizei depth);
void glGetTextureLevelParameteriv(GLuint name, GLint level, GLenum parameter, GLint *value);

void glGenRenderbuffers(GLsizei count, GLuint *names);
GLboolean glIsRenderbuffer(GLuint name);
void glBindRenderbuffer(GLenum target, GLuint name);
void glRenderbufferStorage(GLenum target, GLenum format, GLsizei width, GLsizei height);
void glGetNamedRenderbufferParameteriv(GLuint name, GLenum parameter, GLint *value);

/* For the simulated driver. False if no context is current. Otherwise *identity is a number that
 * no other object has had, or 0 if the name is not an object of that target with storage. */
bool fake_gl_identify(GLenum target, GLuint name, uint64_t *identity);

#ifdef __cplusplus
}
#endif

#endif
