// Both of CUDA's GL registration APIs, in a headless EGL context.
#define GL_GLEXT_PROTOTYPES
#define EGL_NO_X11
#include "green.h"
#include "scenario.h"

#include <EGL/egl.h>
#include <EGL/eglext.h>
#include <GL/gl.h>
#include <cuda_gl_interop.h>

#include <vector>

// The buffer-object API is deprecated but still in use.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

using Resource = cudaGraphicsResource_t;

static EGLDisplay open_display_of_gpu()
{
    auto list_devices = (PFNEGLQUERYDEVICESEXTPROC)eglGetProcAddress("eglQueryDevicesEXT");
    auto query = (PFNEGLQUERYDEVICEATTRIBEXTPROC)eglGetProcAddress("eglQueryDeviceAttribEXT");
    EGLDeviceEXT devices[32];
    EGLint count = 0;
    if (!list_devices || !query || !list_devices(32, devices, &count))
        skip("EGL cannot list devices");
    for (EGLint i = 0; i < count; i++) {
        EGLAttrib ordinal = -1;
        if (!query(devices[i], EGL_CUDA_DEVICE_NV, &ordinal) || ordinal != 0)
            continue;
        EGLDisplay display = eglGetPlatformDisplay(EGL_PLATFORM_DEVICE_EXT, devices[i], nullptr);
        if (eglInitialize(display, nullptr, nullptr))
            return display;
    }
    skip("EGL has no NVIDIA device; __EGL_VENDOR_LIBRARY_FILENAMES can name its driver");
}

static EGLDisplay display()
{
    static EGLDisplay opened = open_display_of_gpu();
    return opened;
}

static void make_current(EGLContext context)
{
    REQUIRE(eglMakeCurrent(display(), EGL_NO_SURFACE, EGL_NO_SURFACE, context));
}

static EGLContext enter_new_context()
{
    const EGLint wanted[] = {EGL_SURFACE_TYPE, EGL_PBUFFER_BIT, EGL_RENDERABLE_TYPE, EGL_OPENGL_BIT,
                             EGL_NONE};
    EGLConfig config;
    EGLint count = 0;
    REQUIRE(eglChooseConfig(display(), wanted, &config, 1, &count) && count == 1);
    REQUIRE(eglBindAPI(EGL_OPENGL_API));
    EGLContext context = eglCreateContext(display(), config, EGL_NO_CONTEXT, nullptr);
    REQUIRE(context != EGL_NO_CONTEXT);
    make_current(context);
    return context;
}

// Each of these three leaves the new object bound.
static GLuint new_buffer(size_t bytes)
{
    GLuint name;
    glGenBuffers(1, &name);
    glBindBuffer(GL_ARRAY_BUFFER, name);
    glBufferData(GL_ARRAY_BUFFER, bytes, nullptr, GL_DYNAMIC_DRAW);
    return name;
}

static GLuint new_texture(GLenum format, int width, int height)
{
    GLuint name;
    glGenTextures(1, &name);
    glBindTexture(GL_TEXTURE_2D, name);
    glTexStorage2D(GL_TEXTURE_2D, 1, format, width, height);
    return name;
}

static GLuint new_renderbuffer(GLenum format, int width, int height)
{
    GLuint name;
    glGenRenderbuffers(1, &name);
    glBindRenderbuffer(GL_RENDERBUFFER, name);
    glRenderbufferStorage(GL_RENDERBUFFER, format, width, height);
    return name;
}

static void require_filled(GLuint buffer, size_t bytes, char value)
{
    std::vector<char> host(bytes);
    glGetNamedBufferSubData(buffer, 0, bytes, host.data());
    REQUIRE(host == std::vector<char>(bytes, value));
}

static void fill_through_cuda(Resource resource, GLuint buffer)
{
    void *mapped;
    size_t bytes;
    CHECK(cudaGraphicsMapResources(1, &resource));
    CHECK(cudaGraphicsResourceGetMappedPointer(&mapped, &bytes, resource));
    CHECK(cudaMemset(mapped, 42, bytes));
    CHECK(cudaGraphicsUnmapResources(1, &resource));
    require_filled(buffer, bytes, 42);
}

static void forget_one_buffer()
{
    enter_new_context();
    const GLuint buffers[] = {new_buffer(1000), new_buffer(20004), new_buffer(300000)};
    Resource first, second, third;
    CHECK(cudaGraphicsGLRegisterBuffer(&first, buffers[0], 0));
    CHECK(cudaGraphicsGLRegisterBuffer(&second, buffers[1], 0)); // @buffer
    CHECK(cudaGraphicsGLRegisterBuffer(&third, buffers[2], 0));
    fill_through_cuda(second, buffers[1]);
    CHECK(cudaGraphicsUnregisterResource(first));
    CHECK(cudaGraphicsUnregisterResource(third));
}

static void forget_one_buffer_object()
{
    enter_new_context();
    const GLuint returned = new_buffer(1000), forgotten = new_buffer(4444);
    void *mapped;
    CHECK(cudaGLRegisterBufferObject(returned));
    CHECK(cudaGLRegisterBufferObject(forgotten)); // @object
    CHECK(cudaGLMapBufferObject(&mapped, forgotten));
    CHECK(cudaMemset(mapped, 7, 4444));
    CHECK(cudaGLUnmapBufferObject(forgotten));
    require_filled(forgotten, 4444, 7);
    CHECK(cudaGLUnregisterBufferObject(returned));
}

static void forget_images()
{
    enter_new_context();
    const GLuint texture = new_texture(GL_RGBA32F, 60, 30);
    const GLuint target = new_renderbuffer(GL_RGBA8, 100, 50);
    Resource resource;
    CHECK(cudaGraphicsGLRegisterImage(&resource, texture, GL_TEXTURE_2D, 0));  // @texture
    CHECK(cudaGraphicsGLRegisterImage(&resource, target, GL_RENDERBUFFER, 0)); // @renderbuffer
}

static void print_gl_state(const char *after)
{
    printf("after %s: error %#x", after, glGetError());
    printf(" then %#x, bindings", glGetError());
    for (GLenum binding :
         {GL_ARRAY_BUFFER_BINDING, GL_COPY_READ_BUFFER_BINDING, GL_COPY_WRITE_BUFFER_BINDING,
          GL_TEXTURE_BINDING_2D, GL_RENDERBUFFER_BINDING, GL_ACTIVE_TEXTURE}) {
        GLint value = -1;
        glGetIntegerv(binding, &value);
        printf(" %d", value);
    }
    printf("\n");
}

static void register_and_print_state(bool error_pending)
{
    const GLuint buffer = new_buffer(1000), object = new_buffer(2000);
    const GLuint texture = new_texture(GL_RGBA8, 8, 8), target = new_renderbuffer(GL_RGBA8, 8, 8);
    new_buffer(16);
    new_texture(GL_RGBA8, 4, 4);
    new_renderbuffer(GL_RGBA8, 4, 4);
    const auto watch = [&](const char *name, auto call) {
        if (error_pending)
            glEnable(0xffff);
        printf("status %d ", static_cast<int>(call()));
        print_gl_state(name);
    };
    Resource made[3], refused;
    watch("buffer", [&] { return cudaGraphicsGLRegisterBuffer(&made[0], buffer, 0); });
    watch("object", [&] { return cudaGLRegisterBufferObject(object); });
    watch("texture",
          [&] { return cudaGraphicsGLRegisterImage(&made[1], texture, GL_TEXTURE_2D, 0); });
    watch("target",
          [&] { return cudaGraphicsGLRegisterImage(&made[2], target, GL_RENDERBUFFER, 0); });
    watch("no such buffer", [&] { return cudaGraphicsGLRegisterBuffer(&refused, 9999, 0); });
    for (Resource resource : made)
        watch("unregister", [&] { return cudaGraphicsUnregisterResource(resource); });
    watch("unregister object", [&] { return cudaGLUnregisterBufferObject(object); });
}

static void gl_state()
{
    enter_new_context();
    register_and_print_state(false);
    register_and_print_state(true);
}

static void same_name_resources()
{
    Resource resource;
    enter_new_context();
    const GLuint name = new_buffer(1111);
    CHECK(cudaGraphicsGLRegisterBuffer(&resource, name, 0)); // @first_context
    enter_new_context();
    REQUIRE(new_buffer(2222) == name);
    CHECK(cudaGraphicsGLRegisterBuffer(&resource, name, 0)); // @second_context
}

static void same_name_objects()
{
    EGLContext first = enter_new_context();
    const GLuint name = new_buffer(1111);
    CHECK(cudaGLRegisterBufferObject(name));
    enter_new_context();
    REQUIRE(new_buffer(2222) == name);
    if (cudaGLRegisterBufferObject(name) != cudaSuccess) // @other_context
        skip("this driver registers a buffer name only once");
    make_current(first);
    CHECK(cudaGLUnregisterBufferObject(name));
}

static void failed_unregister()
{
    enter_new_context();
    const GLuint returned = new_buffer(1000), forgotten = new_buffer(3333);
    Resource resource;
    CHECK(cudaGLRegisterBufferObject(returned));
    CHECK(cudaGraphicsGLRegisterBuffer(&resource, forgotten, 0)); // @survivor
    CHECK(cudaGLUnregisterBufferObject(returned));
    const cudaError_t repeated = cudaGLUnregisterBufferObject(returned);
    const cudaError_t wrong_api = cudaGLUnregisterBufferObject(forgotten);
    const cudaError_t null = cudaGraphicsUnregisterResource(nullptr);
    printf("refused with %d, %d and %d\n", repeated, wrong_api, null);
    REQUIRE(repeated != cudaSuccess && wrong_api != cudaSuccess && null != cudaSuccess);
}

static void outlive_green_context()
{
    enter_new_context();
    const GLuint buffer = new_buffer(1000);
    Resource resource;
    in_green_context([&] { CHECK(cudaGraphicsGLRegisterBuffer(&resource, buffer, 0)); });
    fill_through_cuda(resource, buffer);
    CHECK(cudaGraphicsUnregisterResource(resource));
}

int main(int argc, char **argv)
{
    return run_scenario(argc, argv,
                        {{"forget_one_buffer", forget_one_buffer},
                         {"forget_one_buffer_object", forget_one_buffer_object},
                         {"forget_images", forget_images},
                         {"gl_state", gl_state},
                         {"same_name_resources", same_name_resources},
                         {"same_name_objects", same_name_objects},
                         {"failed_unregister", failed_unregister},
                         {"outlive_green_context", outlive_green_context}});
}
