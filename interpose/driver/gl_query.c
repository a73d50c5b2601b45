/* A query that the context does not support would set GL's error flag, which the program reads.
 * So each one is made only where the context's version or extensions promise it. */
#include "interpose/driver/gl_query.h"

#include "interpose/driver/elf_symbols.h"
#include "report/io/strings.h"

/* From the GL registry; the library builds without GL headers. */
enum {
    GL_VERSION = 0x1F02,
    GL_EXTENSIONS = 0x1F03,
    GL_NUM_EXTENSIONS = 0x821D,
    GL_CONTEXT_FLAGS = 0x821E,
    GL_CONTEXT_FLAG_FORWARD_COMPATIBLE_BIT = 1,
    GL_CONTEXT_PROFILE_MASK = 0x9126,
    GL_CONTEXT_COMPATIBILITY_PROFILE_BIT = 2,
    GL_BUFFER_SIZE = 0x8764,
    GL_RENDERBUFFER = 0x8D41,
    GL_RENDERBUFFER_WIDTH = 0x8D42,
    GL_RENDERBUFFER_HEIGHT = 0x8D43,
    GL_RENDERBUFFER_RED_SIZE = 0x8D50, /* green, blue, alpha, depth and stencil follow */
    GL_RENDERBUFFER_SAMPLES = 0x8CAB,
    GL_TEXTURE_WIDTH = 0x1000,
    GL_TEXTURE_HEIGHT = 0x1001,
    GL_TEXTURE_DEPTH = 0x8071,
    GL_TEXTURE_RED_SIZE = 0x805C, /* green, blue, alpha, luminance and intensity follow */
    GL_TEXTURE_3D = 0x806F,
    GL_TEXTURE_RECTANGLE = 0x84F5,
    GL_TEXTURE_CUBE_MAP = 0x8513
};

struct gl {
    void *(*find)(const char *name);
    bool is_es;
    int version; /* 45 for 4.5 */
};

static void *current_context(struct gl *gl)
{
    static const char *const systems[][2] = {{"eglGetCurrentContext", "eglGetProcAddress"},
                                             {"glXGetCurrentContext", "glXGetProcAddressARB"}};
    for (size_t i = 0; i < sizeof systems / sizeof *systems; i++) {
        void *(*get_context)(void) = objects_find(systems[i][0]);
        void *context = get_context ? get_context() : NULL;
        if (context) {
            gl->find = objects_find(systems[i][1]);
            return context;
        }
    }
    return NULL;
}

void *gl_current_context(void)
{
    return current_context(&(struct gl){0});
}

static bool read_version(struct gl *gl)
{
    const char *(*get_string)(unsigned) = gl->find("glGetString");
    const char *text = get_string ? get_string(GL_VERSION) : NULL;
    if (!text)
        return false;
    gl->is_es = starts_with(text, "OpenGL ES");
    text += strcspn(text, "0123456789");
    gl->version = text[0] && text[1] == '.' ? (text[0] - '0') * 10 + text[2] - '0' : 0;
    return true;
}

static bool has_direct_access(const struct gl *gl)
{
    if (gl->is_es || gl->version < 30 || gl->version >= 45)
        return !gl->is_es && gl->version >= 45;
    void (*get_integer)(unsigned, int *) = gl->find("glGetIntegerv");
    const char *(*get_string)(unsigned, unsigned) = gl->find("glGetStringi");
    int count = 0;
    if (get_integer && get_string)
        get_integer(GL_NUM_EXTENSIONS, &count);
    while (count-- > 0)
        if (same_text(get_string(GL_EXTENSIONS, (unsigned)count), "GL_ARB_direct_state_access"))
            return true;
    return false;
}

/* Elsewhere it is an error even to ask about luminance and intensity. */
static bool is_compatibility_profile(const struct gl *gl)
{
    void (*get_integer)(unsigned, int *) = gl->find("glGetIntegerv");
    int profile = 0, flags = 0;
    if (get_integer && gl->version >= 32) {
        get_integer(GL_CONTEXT_PROFILE_MASK, &profile);
        get_integer(GL_CONTEXT_FLAGS, &flags);
    }
    return profile & GL_CONTEXT_COMPATIBILITY_PROFILE_BIT &&
           !(flags & GL_CONTEXT_FLAG_FORWARD_COMPATIBLE_BIT);
}

static bool exists(const struct gl *gl, const char *test, unsigned name)
{
    unsigned char (*is_object)(unsigned) = gl->find(test);
    return is_object && is_object(name);
}

static uint64_t named_buffer_size(const struct gl *gl, unsigned name)
{
    void (*get)(unsigned, unsigned, int64_t *) = gl->find("glGetNamedBufferParameteri64v");
    int64_t size = 0;
    if (get && exists(gl, "glIsBuffer", name))
        get(name, GL_BUFFER_SIZE, &size);
    return (uint64_t)size;
}

/* Without direct access, only a buffer that happens to be bound can be asked. */
static uint64_t bound_buffer_size(const struct gl *gl, unsigned name)
{
    static const struct {
        unsigned target, binding;
        int version, es_version;
    } points[] = {{0x8892, 0x8894, 15, 20},  /* array */
                  {0x8893, 0x8895, 15, 20},  /* element array */
                  {0x88EB, 0x88ED, 21, 30},  /* pixel pack */
                  {0x88EC, 0x88EF, 21, 30}}; /* pixel unpack */
    void (*get_integer)(unsigned, int *) = gl->find("glGetIntegerv");
    void (*get)(unsigned, unsigned, int *) = gl->find("glGetBufferParameteriv");
    void (*get_wide)(unsigned, unsigned, int64_t *) =
        gl->version >= (gl->is_es ? 30 : 32) ? gl->find("glGetBufferParameteri64v") : NULL;
    for (size_t i = 0; get_integer && i < sizeof points / sizeof *points; i++) {
        int bound = 0, size = 0;
        int64_t wide_size = 0;
        if (gl->version >= (gl->is_es ? points[i].es_version : points[i].version))
            get_integer(points[i].binding, &bound);
        if ((unsigned)bound != name)
            continue;
        if (get_wide)
            get_wide(points[i].target, GL_BUFFER_SIZE, &wide_size);
        else if (get)
            get(points[i].target, GL_BUFFER_SIZE, &size);
        return get_wide ? (uint64_t)wide_size : (uint64_t)size;
    }
    return 0;
}

static uint64_t renderbuffer_size(const struct gl *gl, unsigned name)
{
    void (*get)(unsigned, unsigned, int *) = gl->find("glGetNamedRenderbufferParameteriv");
    if (!get || !exists(gl, "glIsRenderbuffer", name))
        return 0;
    int width = 0, height = 0, samples = 0;
    uint64_t bits = 0;
    get(name, GL_RENDERBUFFER_WIDTH, &width);
    get(name, GL_RENDERBUFFER_HEIGHT, &height);
    get(name, GL_RENDERBUFFER_SAMPLES, &samples);
    for (unsigned component = 0; component < 6; component++) {
        int size = 0;
        get(name, GL_RENDERBUFFER_RED_SIZE + component, &size);
        bits += (uint64_t)size;
    }
    return (uint64_t)width * (uint64_t)height * (uint64_t)(samples ? samples : 1) * bits / 8;
}

static uint64_t texture_size(const struct gl *gl, unsigned name, unsigned target)
{
    void (*get)(unsigned, int, unsigned, int *) = gl->find("glGetTextureLevelParameteriv");
    if (!get || !exists(gl, "glIsTexture", name))
        return 0;
    uint64_t bits = 0, texels = 0;
    unsigned components = is_compatibility_profile(gl) ? 6 : 4;
    for (unsigned component = 0; component < components; component++) {
        int size = 0;
        get(name, 0, GL_TEXTURE_RED_SIZE + component, &size);
        bits += (uint64_t)size;
    }
    /* Asking for a level past the one-texel level could be an error. */
    for (int level = 0, is_last = 0; !is_last; level++) {
        int width = 0, height = 0, depth = 0;
        get(name, level, GL_TEXTURE_WIDTH, &width);
        get(name, level, GL_TEXTURE_HEIGHT, &height);
        get(name, level, GL_TEXTURE_DEPTH, &depth);
        texels += (uint64_t)width * (uint64_t)height * (uint64_t)depth;
        is_last = target == GL_TEXTURE_RECTANGLE || level == 31 ||
                  (width <= 1 && height <= 1 && (depth <= 1 || target != GL_TEXTURE_3D));
    }
    return texels * (target == GL_TEXTURE_CUBE_MAP ? 6 : 1) * bits / 8;
}

bool gl_size_of(unsigned name, unsigned target, uint64_t *bytes)
{
    struct gl gl = {0};
    *bytes = 0;
    if (!current_context(&gl) || !gl.find || !read_version(&gl))
        return false;
    if (!has_direct_access(&gl))
        *bytes = target == GL_TARGET_BUFFER ? bound_buffer_size(&gl, name) : 0;
    else if (target == GL_TARGET_BUFFER)
        *bytes = named_buffer_size(&gl, name);
    else
        *bytes = target == GL_RENDERBUFFER ? renderbuffer_size(&gl, name)
                                           : texture_size(&gl, name, target);
    return *bytes > 0;
}
