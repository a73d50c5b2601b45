/* The state that the fake EGL creates and the fake GL works on. */
#ifndef FAKE_GL_STATE_H
#define FAKE_GL_STATE_H

#include "fake_gl.h"

enum { MAX_NAMES = 256, MAX_LEVELS = 16, TARGETS = 8 };
enum object_kind { BUFFER, TEXTURE, RENDERBUFFER, OBJECT_KINDS };

struct image {
    GLint width, height, depth;
    GLenum format;
};

struct gl_object {
    bool named;
    uint64_t identity; /* 0 until it is first bound, which is when GL creates it */
    GLenum target;
    GLint64 size;
    struct image levels[MAX_LEVELS];
};

struct share_group {
    int contexts;
    struct gl_object objects[OBJECT_KINDS][MAX_NAMES];
};

struct gl_context {
    struct share_group *shared;
    GLint major, minor, profile;
    char version[32];
    GLenum error;
    GLuint bound[TARGETS];
};

#endif
