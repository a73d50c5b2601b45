/* Registration of GL objects, checked against the fake GL library if the program has loaded it. */
#include "../gl/fake_gl.h"
#include "call.h"
#include "context.h"
#include "interop.h"
#include "object.h"

#include <dlfcn.h>

struct CUgraphicsResource_st {
    struct sim_object object;
    uint64_t gl_object;
};

/* Runs before the lock is taken, because the loader has a lock of its own. */
static CUresult identify(uint64_t *gl_object, GLenum target, GLuint name)
{
    void *library = dlopen("libEGL.so.1", RTLD_LAZY | RTLD_NOLOAD);
    if (!library)
        return CUDA_ERROR_INVALID_GRAPHICS_CONTEXT;
    __typeof__(fake_gl_identify) *function = dlsym(library, "fake_gl_identify");
    bool has_context = function && function(target, name, gl_object);
    dlclose(library);
    if (!has_context)
        return CUDA_ERROR_INVALID_GRAPHICS_CONTEXT;
    return *gl_object ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static CUresult add(CUgraphicsResource *result, enum sim_type type, uint64_t gl_object)
{
    SIM_REQUIRE(result);
    CUgraphicsResource resource = sim_object_new(type, sizeof *resource, sim_current()->root, NULL);
    if (!resource)
        return CUDA_ERROR_OUT_OF_MEMORY;
    resource->gl_object = gl_object;
    *result = resource;
    return CUDA_SUCCESS;
}

static CUgraphicsResource find_buffer(uint64_t gl_object)
{
    CUgraphicsResource found = sim_object_first(SIM_GL_BUFFER);
    while (found && (found->gl_object != gl_object || found->object.owner != sim_current()->root))
        found = sim_object_next(found);
    return found;
}

CUresult cuGLRegisterBufferObject(unsigned buffer)
{
    uint64_t gl_object = 0;
    CUresult identified = identify(&gl_object, GL_ARRAY_BUFFER, buffer);
    SIM_ENTER(SIM_HEALTHY);
    SIM_TRY(identified);
    if (find_buffer(gl_object))
        return CUDA_ERROR_ALREADY_MAPPED;
    CUgraphicsResource resource;
    return add(&resource, SIM_GL_BUFFER, gl_object);
}

CUresult cuGLUnregisterBufferObject(unsigned buffer)
{
    uint64_t gl_object = 0;
    CUresult identified = identify(&gl_object, GL_ARRAY_BUFFER, buffer);
    SIM_ENTER(SIM_HEALTHY);
    SIM_TRY(identified);
    CUgraphicsResource resource = find_buffer(gl_object);
    SIM_REQUIRE(resource);
    sim_object_delete(resource);
    return CUDA_SUCCESS;
}

CUresult cuGraphicsGLRegisterBuffer(CUgraphicsResource *resource, unsigned buffer, unsigned flags)
{
    uint64_t gl_object = 0;
    CUresult identified = identify(&gl_object, GL_ARRAY_BUFFER, buffer);
    SIM_ENTER(SIM_HEALTHY);
    SIM_TRY(identified);
    SIM_REQUIRE(flags <= CU_GRAPHICS_REGISTER_FLAGS_WRITE_DISCARD);
    return add(resource, SIM_GRAPHICS_RESOURCE, gl_object);
}

CUresult cuGraphicsGLRegisterImage(CUgraphicsResource *resource, unsigned image, unsigned target,
                                   unsigned flags)
{
    uint64_t gl_object = 0;
    CUresult identified = identify(&gl_object, target, image);
    SIM_ENTER(SIM_HEALTHY);
    SIM_TRY(identified);
    SIM_REQUIRE(target != GL_ARRAY_BUFFER && flags < 2 * CU_GRAPHICS_REGISTER_FLAGS_TEXTURE_GATHER);
    return add(resource, SIM_GRAPHICS_RESOURCE, gl_object);
}

CUresult cuGraphicsUnregisterResource(CUgraphicsResource resource)
{
    SIM_ENTER(SIM_NO_FAULT);
    SIM_REQUIRE(sim_object_find(resource, SIM_GRAPHICS_RESOURCE));
    sim_object_delete(resource);
    return CUDA_SUCCESS;
}
