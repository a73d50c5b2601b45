#include "state.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char the_display;
static _Thread_local struct gl_context *current;

EGLDisplay eglGetDisplay(void *native)
{
    (void)native;
    return &the_display;
}

EGLBoolean eglInitialize(EGLDisplay display, EGLint *major, EGLint *minor)
{
    if (major)
        *major = 1;
    if (minor)
        *minor = 5;
    return display == &the_display;
}

EGLBoolean eglBindAPI(unsigned api)
{
    return api == EGL_OPENGL_API;
}

static void choose_version(struct gl_context *context, const EGLint *attributes)
{
    context->profile = GL_CONTEXT_CORE_PROFILE_BIT;
    for (; attributes && attributes[0] != EGL_NONE; attributes += 2) {
        if (attributes[0] == EGL_CONTEXT_MAJOR_VERSION)
            context->major = attributes[1];
        if (attributes[0] == EGL_CONTEXT_MINOR_VERSION)
            context->minor = attributes[1];
        if (attributes[0] == EGL_CONTEXT_OPENGL_PROFILE_MASK)
            context->profile = attributes[1];
    }
    if (!context->major) {
        context->major = 4;
        context->minor = 6;
    }
    snprintf(context->version, sizeof context->version, "%d.%d.0 Fake", context->major,
             context->minor);
}

EGLContext eglCreateContext(EGLDisplay display, EGLConfig config, EGLContext share,
                            const EGLint *attributes)
{
    (void)config;
    struct gl_context *context = display == &the_display ? calloc(1, sizeof *context) : NULL;
    if (!context)
        return NULL;
    context->shared =
        share ? ((struct gl_context *)share)->shared : calloc(1, sizeof *context->shared);
    if (!context->shared) {
        free(context);
        return NULL;
    }
    context->shared->contexts++;
    choose_version(context, attributes);
    return context;
}

EGLBoolean eglDestroyContext(EGLDisplay display, EGLContext handle)
{
    struct gl_context *context = handle;
    if (display != &the_display || !context)
        return false;
    if (current == context)
        current = NULL;
    if (--context->shared->contexts == 0)
        free(context->shared);
    free(context);
    return true;
}

EGLBoolean eglMakeCurrent(EGLDisplay display, EGLSurface draw, EGLSurface read, EGLContext context)
{
    if (display != &the_display || draw || read)
        return false;
    current = context;
    return true;
}

EGLContext eglGetCurrentContext(void)
{
    return current;
}

#define ENTRY(name)                     \
    {                                   \
#name, (fake_gl_function)(name) \
    }

static const struct {
    const char *name;
    fake_gl_function function;
} entries[] = {
    ENTRY(eglGetDisplay),
    ENTRY(eglInitialize),
    ENTRY(eglBindAPI),
    ENTRY(eglCreateContext),
    ENTRY(eglDestroyContext),
    ENTRY(eglMakeCurrent),
    ENTRY(eglGetCurrentContext),
    ENTRY(eglGetProcAddress),
    ENTRY(glGetError),
    ENTRY(glGetString),
    ENTRY(glGetStringi),
    ENTRY(glGetIntegerv),
    ENTRY(glGenBuffers),
    ENTRY(glIsBuffer),
    ENTRY(glBindBuffer),
    ENTRY(glBufferData),
    ENTRY(glGetBufferParameteriv),
    ENTRY(glGetBufferParameteri64v),
    ENTRY(glGetNamedBufferParameteri64v),
    ENTRY(glGenTextures),
    ENTRY(glIsTexture),
    ENTRY(glBindTexture),
    ENTRY(glTexStorage2D),
    ENTRY(glTexStorage3D),
    ENTRY(glGetTextureLevelParameteriv),
    ENTRY(glGenRenderbuffers),
    ENTRY(glIsRenderbuffer),
    ENTRY(glBindRenderbuffer),
    ENTRY(glRenderbufferStorage),
    ENTRY(glGetNamedRenderbufferParameteriv),
};

fake_gl_function eglGetProcAddress(const char *name)
{
    for (size_t i = 0; i < sizeof entries / sizeof *entries; i++)
        if (strcmp(entries[i].name, name) == 0)
            return entries[i].function;
    return NULL;
}
