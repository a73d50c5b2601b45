/* With no current context every function does nothing, as under libglvnd. */
#include "state.h"

#include <stdatomic.h>

#define DIRECT_STATE_ACCESS "GL_ARB_direct_state_access"

static const struct target {
    GLenum name, binding;
    enum object_kind kind;
} targets[TARGETS] = {
    {GL_ARRAY_BUFFER, GL_ARRAY_BUFFER_BINDING, BUFFER},
    {GL_ELEMENT_ARRAY_BUFFER, GL_ELEMENT_ARRAY_BUFFER_BINDING, BUFFER},
    {GL_PIXEL_PACK_BUFFER, GL_PIXEL_PACK_BUFFER_BINDING, BUFFER},
    {GL_PIXEL_UNPACK_BUFFER, GL_PIXEL_UNPACK_BUFFER_BINDING, BUFFER},
    {GL_COPY_READ_BUFFER, GL_COPY_READ_BUFFER_BINDING, BUFFER},
    {GL_TEXTURE_2D, GL_TEXTURE_BINDING_2D, TEXTURE},
    {GL_TEXTURE_3D, GL_TEXTURE_BINDING_3D, TEXTURE},
    {GL_RENDERBUFFER, GL_RENDERBUFFER_BINDING, RENDERBUFFER},
};

/* In the order of the size queries. */
enum { RED = 1, RGBA = 15, ALPHA = 8, LUMINANCE = 16, INTENSITY = 32 };

static const struct format {
    GLenum name;
    GLint channels, bits;
} formats[] = {
    {GL_RED, RED, 8},
    {GL_R8, RED, 8},
    {GL_R32F, RED, 32},
    {GL_RGBA, RGBA, 8},
    {GL_RGBA8, RGBA, 8},
    {GL_RGBA16F, RGBA, 16},
    {GL_RGBA32F, RGBA, 32},
    {GL_LUMINANCE8, LUMINANCE, 8},
    {GL_INTENSITY16, INTENSITY, 16},
    {GL_LUMINANCE16_ALPHA16, LUMINANCE | ALPHA, 16},
};

static struct gl_context *current(void)
{
    return eglGetCurrentContext();
}

/* Returns the condition. The first error stays until it is read. */
static bool require(bool condition, GLenum error)
{
    if (!condition && current() && current()->error == GL_NO_ERROR)
        current()->error = error;
    return condition;
}

static bool has_direct_state_access(void)
{
    return current() && current()->major * 10 + current()->minor >= 45;
}

static const struct target *find_target(GLenum name)
{
    for (int i = 0; i < TARGETS; i++)
        if (targets[i].name == name)
            return &targets[i];
    return NULL;
}

static GLuint *binding_of(GLenum name, enum object_kind kind)
{
    const struct target *target = find_target(name);
    if (!current() || !require(target && target->kind == kind, GL_INVALID_ENUM))
        return NULL;
    return &current()->bound[target - targets];
}

static struct gl_object *slot(enum object_kind kind, GLuint name)
{
    return current() && name && name < MAX_NAMES ? &current()->shared->objects[kind][name] : NULL;
}

static bool exists(enum object_kind kind, GLuint name)
{
    const struct gl_object *object = slot(kind, name);
    return object && object->identity;
}

static struct gl_object *bound_to(GLenum target, enum object_kind kind)
{
    const GLuint *binding = binding_of(target, kind);
    return binding && require(*binding, GL_INVALID_OPERATION) ? slot(kind, *binding) : NULL;
}

static struct gl_object *named(enum object_kind kind, GLuint name)
{
    bool usable = has_direct_state_access() && exists(kind, name);
    return require(usable, GL_INVALID_OPERATION) ? slot(kind, name) : NULL;
}

static void generate(enum object_kind kind, GLsizei count, GLuint *names)
{
    for (GLuint name = 1; current() && count > 0 && require(name < MAX_NAMES, GL_OUT_OF_MEMORY);
         name++) {
        struct gl_object *object = slot(kind, name);
        if (object && !object->named) {
            object->named = true;
            *names++ = name;
            count--;
        }
    }
}

static void bind_name(enum object_kind kind, GLenum target, GLuint name)
{
    static _Atomic uint64_t last_identity;
    GLuint *binding = binding_of(target, kind);
    struct gl_object *object = slot(kind, name);
    if (!binding || !require(!name || (object && object->named), GL_INVALID_OPERATION))
        return;
    if (object && !object->identity) {
        object->identity = ++last_identity;
        object->target = target;
    }
    if (require(!object || kind == BUFFER || object->target == target, GL_INVALID_OPERATION))
        *binding = name;
}

bool fake_gl_identify(GLenum target_name, GLuint name, uint64_t *identity)
{
    const struct target *target = find_target(target_name);
    const struct gl_object *object = target ? slot(target->kind, name) : NULL;
    bool stored =
        object && (object->size || (object->levels[0].width && object->target == target_name));
    *identity = stored ? object->identity : 0;
    return current();
}

/* ---- The context ---- */

GLenum glGetError(void)
{
    if (!current())
        return GL_NO_ERROR;
    GLenum error = current()->error;
    current()->error = GL_NO_ERROR;
    return error;
}

const GLubyte *glGetString(GLenum name)
{
    if (!current() || !require(name >= GL_VENDOR && name <= GL_EXTENSIONS, GL_INVALID_ENUM))
        return NULL;
    if (name == GL_EXTENSIONS)
        return (const GLubyte *)(has_direct_state_access() ? DIRECT_STATE_ACCESS : "");
    return (const GLubyte *)(name == GL_VERSION ? current()->version : "Fake");
}

const GLubyte *glGetStringi(GLenum name, GLuint index)
{
    bool valid = require(name == GL_EXTENSIONS, GL_INVALID_ENUM) &&
                 require(index == 0 && has_direct_state_access(), GL_INVALID_VALUE);
    return valid ? (const GLubyte *)DIRECT_STATE_ACCESS : NULL;
}

void glGetIntegerv(GLenum name, GLint *value)
{
    if (!current())
        return;
    for (int i = 0; i < TARGETS; i++) {
        if (targets[i].binding == name) {
            *value = (GLint)current()->bound[i];
            return;
        }
    }
    if (name == GL_CONTEXT_PROFILE_MASK) {
        if (require(current()->major * 10 + current()->minor >= 32, GL_INVALID_ENUM))
            *value = current()->profile;
        return;
    }
    /* GL 3.0 added these four. */
    bool known = current()->major >= 3 && name >= GL_MAJOR_VERSION && name <= GL_CONTEXT_FLAGS;
    const GLint values[] = {current()->major, current()->minor, has_direct_state_access(), 0};
    if (require(known, GL_INVALID_ENUM))
        *value = values[name - GL_MAJOR_VERSION];
}

/* ---- Buffers ---- */

void glGenBuffers(GLsizei count, GLuint *names)
{
    generate(BUFFER, count, names);
}

GLboolean glIsBuffer(GLuint name)
{
    return exists(BUFFER, name);
}

void glBindBuffer(GLenum target, GLuint name)
{
    bind_name(BUFFER, target, name);
}

void glBufferData(GLenum target, GLsizeiptr size, const void *data, GLenum usage)
{
    (void)data, (void)usage;
    struct gl_object *buffer = bound_to(target, BUFFER);
    if (buffer && require(size >= 0, GL_INVALID_VALUE))
        buffer->size = size;
}

static void get_size64(const struct gl_object *buffer, GLenum parameter, GLint64 *value)
{
    if (buffer && require(parameter == GL_BUFFER_SIZE, GL_INVALID_ENUM))
        *value = buffer->size;
}

static void get_size(const struct gl_object *buffer, GLenum parameter, GLint *value)
{
    if (buffer && require(parameter == GL_BUFFER_SIZE, GL_INVALID_ENUM))
        *value = buffer->size < INT32_MAX ? (GLint)buffer->size : INT32_MAX;
}

void glGetBufferParameteriv(GLenum target, GLenum parameter, GLint *value)
{
    get_size(bound_to(target, BUFFER), parameter, value);
}

void glGetBufferParameteri64v(GLenum target, GLenum parameter, GLint64 *value)
{
    get_size64(bound_to(target, BUFFER), parameter, value);
}

void glGetNamedBufferParameteri64v(GLuint name, GLenum parameter, GLint64 *value)
{
    get_size64(named(BUFFER, name), parameter, value);
}

/* ---- Textures and renderbuffers ---- */

static const struct format *find_format(GLenum name)
{
    for (size_t i = 0; i < sizeof formats / sizeof *formats; i++)
        if (formats[i].name == name)
            return &formats[i];
    return NULL;
}

static GLint halve(GLint extent)
{
    return extent > 1 ? extent / 2 : 1;
}

static void define_levels(struct gl_object *object, GLint first, GLint count, struct image image)
{
    if (!object || !require(find_format(image.format), GL_INVALID_ENUM) ||
        !require(first >= 0 && count > 0 && count <= MAX_LEVELS - first, GL_INVALID_VALUE))
        return;
    for (GLint level = first; level < first + count; level++) {
        object->levels[level] = image;
        image = (struct image){halve(image.width), halve(image.height), halve(image.depth),
                               image.format};
    }
}

static GLint channel_bits(const struct image *image, GLenum channel)
{
    const struct format *format = find_format(image->format);
    return format && format->channels >> channel & 1 ? format->bits : 0;
}

static void get_level(const struct gl_object *texture, GLint level, GLenum parameter, GLint *value)
{
    if (!texture || !require(level >= 0 && level < MAX_LEVELS, GL_INVALID_VALUE))
        return;
    const struct image *image = &texture->levels[level];
    bool is_legacy =
        parameter == GL_TEXTURE_LUMINANCE_SIZE || parameter == GL_TEXTURE_INTENSITY_SIZE;
    if (!require(!is_legacy || current()->profile != GL_CONTEXT_CORE_PROFILE_BIT, GL_INVALID_ENUM))
        return;
    if (parameter == GL_TEXTURE_WIDTH)
        *value = image->width;
    else if (parameter == GL_TEXTURE_HEIGHT)
        *value = image->height;
    else if (parameter == GL_TEXTURE_DEPTH)
        *value = image->depth;
    else if (parameter == GL_TEXTURE_INTERNAL_FORMAT)
        *value = (GLint)image->format;
    else if (parameter >= GL_TEXTURE_RED_SIZE && parameter <= GL_TEXTURE_INTENSITY_SIZE)
        *value = channel_bits(image, parameter - GL_TEXTURE_RED_SIZE);
    else if (require(parameter == GL_TEXTURE_COMPRESSED || parameter == GL_TEXTURE_DEPTH_SIZE ||
                         parameter == GL_TEXTURE_STENCIL_SIZE || parameter == GL_TEXTURE_SAMPLES,
                     GL_INVALID_ENUM))
        *value = 0;
}

void glGenTextures(GLsizei count, GLuint *names)
{
    generate(TEXTURE, count, names);
}

GLboolean glIsTexture(GLuint name)
{
    return exists(TEXTURE, name);
}

void glBindTexture(GLenum target, GLuint name)
{
    bind_name(TEXTURE, target, name);
}

void glTexStorage2D(GLenum target, GLsizei levels, GLenum format, GLsizei width, GLsizei height)
{
    glTexStorage3D(target, levels, format, width, height, 1);
}

void glTexStorage3D(GLenum target, GLsizei levels, GLenum format, GLsizei width, GLsizei height,
                    GLsizei depth)
{
    define_levels(bound_to(target, TEXTURE), 0, levels,
                  (struct image){width, height, depth, format});
}

void glGetTextureLevelParameteriv(GLuint name, GLint level, GLenum parameter, GLint *value)
{
    get_level(named(TEXTURE, name), level, parameter, value);
}

static void get_storage(const struct gl_object *renderbuffer, GLenum parameter, GLint *value)
{
    if (!renderbuffer)
        return;
    const struct image *image = &renderbuffer->levels[0];
    if (parameter == GL_RENDERBUFFER_WIDTH)
        *value = image->width;
    else if (parameter == GL_RENDERBUFFER_HEIGHT)
        *value = image->height;
    else if (parameter == GL_RENDERBUFFER_INTERNAL_FORMAT)
        *value = (GLint)image->format;
    else if (parameter >= GL_RENDERBUFFER_RED_SIZE && parameter <= GL_RENDERBUFFER_STENCIL_SIZE)
        *value = channel_bits(image, parameter - GL_RENDERBUFFER_RED_SIZE);
    else if (require(parameter == GL_RENDERBUFFER_SAMPLES, GL_INVALID_ENUM))
        *value = 0;
}

void glGenRenderbuffers(GLsizei count, GLuint *names)
{
    generate(RENDERBUFFER, count, names);
}

GLboolean glIsRenderbuffer(GLuint name)
{
    return exists(RENDERBUFFER, name);
}

void glBindRenderbuffer(GLenum target, GLuint name)
{
    bind_name(RENDERBUFFER, target, name);
}

void glRenderbufferStorage(GLenum target, GLenum format, GLsizei width, GLsizei height)
{
    define_levels(bound_to(target, RENDERBUFFER), 0, 1, (struct image){width, height, 1, format});
}

void glGetNamedRenderbufferParameteriv(GLuint name, GLenum parameter, GLint *value)
{
    get_storage(named(RENDERBUFFER, name), parameter, value);
}
