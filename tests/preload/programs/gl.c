/* Registrations of GL objects, on the fake GL. */
#include "scenario.h"
#include "tests/sim/gl/fake_gl.h"
#include "tests/sim/runtime/cudart.h"

#include <dlfcn.h>

static void make_current(EGLContext context)
{
    CHECK(eglMakeCurrent(eglGetDisplay(NULL), NULL, NULL, context));
}

static EGLContext new_context_of(EGLint major, EGLint minor, EGLint profile)
{
    const EGLint attributes[] = {EGL_CONTEXT_MAJOR_VERSION,
                                 major,
                                 EGL_CONTEXT_MINOR_VERSION,
                                 minor,
                                 EGL_CONTEXT_OPENGL_PROFILE_MASK,
                                 profile,
                                 EGL_NONE};
    EGLDisplay display = eglGetDisplay(NULL);
    CHECK(eglInitialize(display, NULL, NULL) && eglBindAPI(EGL_OPENGL_API));
    EGLContext context = eglCreateContext(display, NULL, NULL, attributes);
    make_current(context);
    return context;
}

static EGLContext new_context(EGLint major, EGLint minor)
{
    return new_context_of(major, minor, GL_CONTEXT_CORE_PROFILE_BIT);
}

static GLuint new_buffer(GLsizeiptr size)
{
    GLuint name;
    glGenBuffers(1, &name);
    glBindBuffer(GL_ARRAY_BUFFER, name);
    glBufferData(GL_ARRAY_BUFFER, size, NULL, GL_STATIC_DRAW);
    glBindBuffer(GL_ARRAY_BUFFER, 0);
    return name;
}

static GLuint new_texture(GLsizei width, GLsizei height)
{
    GLuint name;
    glGenTextures(1, &name);
    glBindTexture(GL_TEXTURE_2D, name);
    glTexStorage2D(GL_TEXTURE_2D, 1, GL_RGBA8, width, height);
    glBindTexture(GL_TEXTURE_2D, 0);
    return name;
}

SCENARIO(gl_leaks)
{
    cudaGraphicsResource_t kept, released, image;
    new_context(4, 6);
    GLuint names[] = {new_buffer(1000), new_buffer(2000), new_buffer(4000), new_buffer(8000)};
    MUST(cudaGLRegisterBufferObject(names[0])); /* legacy leak */
    MUST(cudaGLRegisterBufferObject(names[1]));
    MUST(cudaGraphicsGLRegisterBuffer(&kept, names[2], 0)); /* buffer leak */
    MUST(cudaGraphicsGLRegisterBuffer(&released, names[3], 0));
    GLuint texture = new_texture(64, 32);
    MUST(cudaGraphicsGLRegisterImage(&image, texture, GL_TEXTURE_2D, 0)); /* image leak */
    MUST(cudaGLUnregisterBufferObject(names[1]));
    MUST(cudaGraphicsUnregisterResource(released));
    CHECK(cudaGLUnregisterBufferObject(names[1]));
    CHECK(cudaGLRegisterBufferObject(999));
}

/* The simulator is loaded only by the runtime. */
static void fail_next(const char *call)
{
    void (*inject)(const char *, int) =
        dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cudasim_fail_next");
    inject(call, cudaErrorUnknown);
}

SCENARIO(gl_failed_unregister)
{
    cudaGraphicsResource_t resource;
    new_context(4, 6);
    GLuint name = new_buffer(1000);
    MUST(cudaGLRegisterBufferObject(name));
    MUST(cudaGraphicsGLRegisterBuffer(&resource, new_buffer(2000), 0));
    fail_next("cuGLUnregisterBufferObject");
    EQUAL(cudaGLUnregisterBufferObject(name), cudaErrorUnknown);
    fail_next("cuGraphicsUnregisterResource");
    EQUAL(cudaGraphicsUnregisterResource(resource), cudaErrorUnknown);
}

SCENARIO(gl_unshared_contexts)
{
    EGLContext first = new_context(4, 6);
    GLuint name = new_buffer(1000);
    MUST(cudaGLRegisterBufferObject(name));
    EGLContext second = new_context(4, 6);
    EQUAL(new_buffer(2000), name);
    MUST(cudaGLRegisterBufferObject(name));
    make_current(first);
    MUST(cudaGLUnregisterBufferObject(name));
    CHECK(eglDestroyContext(eglGetDisplay(NULL), second));
}

static GLint bound_to(GLenum binding)
{
    GLint name;
    glGetIntegerv(binding, &name);
    return name;
}

/* Arguments: the major and minor version of GL. Leaks a buffer and a texture. */
SCENARIO(gl_state)
{
    cudaGraphicsResource_t resource;
    new_context((EGLint)number_in(arguments[0]), (EGLint)number_in(arguments[1]));
    GLuint buffer = new_buffer(1000), texture = new_texture(8, 8), spare = new_buffer(1);
    GLuint bound_buffer = new_buffer(1), bound_texture = new_texture(1, 1);
    glBindBuffer(GL_ARRAY_BUFFER, bound_buffer);
    glBindTexture(GL_TEXTURE_2D, bound_texture);
    MUST(cudaGLRegisterBufferObject(buffer));
    MUST(cudaGraphicsGLRegisterImage(&resource, texture, GL_TEXTURE_2D, 0));
    EQUAL(glGetError(), GL_NO_ERROR);
    /* An error that the program has yet to read must stay. */
    glBindBuffer(0, 0);
    MUST(cudaGLRegisterBufferObject(spare));
    MUST(cudaGLUnregisterBufferObject(spare));
    EQUAL(glGetError(), GL_INVALID_ENUM);
    EQUAL(bound_to(GL_ARRAY_BUFFER_BINDING), bound_buffer);
    EQUAL(bound_to(GL_TEXTURE_BINDING_2D), bound_texture);
    EQUAL(bound_to(GL_COPY_READ_BUFFER_BINDING), 0);
}

SCENARIO(gl_images)
{
    cudaGraphicsResource_t resource;
    GLuint texture, renderbuffer;
    new_context(4, 6);
    glGenTextures(1, &texture);
    glBindTexture(GL_TEXTURE_3D, texture);
    glTexStorage3D(GL_TEXTURE_3D, 2, GL_R32F, 4, 4, 4);
    MUST(cudaGraphicsGLRegisterImage(&resource, texture, GL_TEXTURE_3D, 0));
    glGenRenderbuffers(1, &renderbuffer);
    glBindRenderbuffer(GL_RENDERBUFFER, renderbuffer);
    glRenderbufferStorage(GL_RENDERBUFFER, GL_RGBA16F, 30, 20);
    MUST(cudaGraphicsGLRegisterImage(&resource, renderbuffer, GL_RENDERBUFFER, 0));
    EQUAL(glGetError(), GL_NO_ERROR);
}

SCENARIO(gl_legacy_formats)
{
    static const GLenum formats[] = {GL_LUMINANCE8, GL_INTENSITY16, GL_LUMINANCE16_ALPHA16};
    new_context_of(4, 6, GL_CONTEXT_COMPATIBILITY_PROFILE_BIT);
    for (size_t i = 0; i < COUNT(formats); i++) {
        cudaGraphicsResource_t resource;
        GLuint texture;
        glGenTextures(1, &texture);
        glBindTexture(GL_TEXTURE_2D, texture);
        glTexStorage2D(GL_TEXTURE_2D, 1, formats[i], 10, 10);
        MUST(cudaGraphicsGLRegisterImage(&resource, texture, GL_TEXTURE_2D, 0));
    }
    EQUAL(glGetError(), GL_NO_ERROR);
}

SCENARIO(gl_every_frame)
{
    new_context(4, 6);
    GLuint name = new_buffer(1000);
    for (int frame = 0; frame < 60; frame++) {
        MUST(cudaGLRegisterBufferObject(name)); /* each frame */
        MUST(cudaGLUnregisterBufferObject(name));
    }
}
