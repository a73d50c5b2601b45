#include "report/symbols/frames.h"

#include "report/io/scratch.h"
#include "report/io/strings.h"
#include "report/symbols/known.h"

enum { MAX_FRAMES = 512 };

struct builder {
    unsigned count;
    const struct frame *frames[MAX_FRAMES];
};

static void add(struct builder *builder, const struct frame *frame)
{
    if (builder->count < MAX_FRAMES)
        builder->frames[builder->count++] = frame;
}

static void add_native(struct builder *builder, const struct stack *stack, unsigned depth)
{
    bool in_runtime = true;
    unsigned calls = 0;
    bool is_hidden = false;
    for (unsigned i = 0; i < stack->native_depth && calls < depth; i++) {
        struct module *module = stack->modules[i];
        if (!i || module != stack->modules[i - 1]) {
            if (stack->python_depth && module_is_interpreter(module)) {
                if (!(i = module_resumes_at(stack->modules, i, stack->native_depth)))
                    return;
                module = stack->modules[i];
            }
            is_hidden = module_is_hidden(module);
        }
        if (is_hidden)
            continue;
        struct frame *frame = symbols_resolve(module, stack->addresses[i]);
        if (frame && same_text(frame->function, "_start"))
            return;
        for (; frame; frame = frame->outer) {
            if (frame_judge(frame)->is_runtime) {
                /* Whatever this call reached belongs to the runtime too. */
                if (in_runtime)
                    builder->count = calls = 0;
                continue;
            }
            add(builder, frame);
            calls += !frame->outer;
            in_runtime &= builder->count < 8 && !same_text(frame->function, "main");
        }
    }
}

/* Where all the Python is installed, the innermost package that is no framework is the program. */
static void unfold_program(const struct frame **frames, unsigned count)
{
    for (unsigned i = 0; i < count; i++)
        if (!frames[i]->folded && !(i + 1 == count && frame_is_launcher(frames[i])))
            return;
    const char *package = NULL;
    size_t length = 0;
    for (unsigned i = 0; i < count; i++) {
        if (!length)
            length = frame_application(frames[i]);
        package = package || !length ? package : frames[i]->file;
        bool is_in = length && !frames[i]->is_wrapper && !strncmp(frames[i]->file, package, length);
        struct frame *copy = is_in ? scratch_take(sizeof *copy) : NULL;
        if (copy) {
            *copy = *frames[i];
            copy->folded = false;
            frames[i] = copy;
        }
    }
}

static void add_python(struct builder *builder, const struct stack *stack)
{
    unsigned first = builder->count;
    for (unsigned i = 0; i < stack->python_depth; i++) {
        struct frame *frame = frame_judge(symbols_python_frame(&stack->python[i]));
        if (!frame)
            return;
        add(builder, frame);
    }
    unfold_program(builder->frames + first, builder->count - first);
    /* Under any other frame of the program's, a command's script says nothing. */
    for (unsigned i = first; i + 1 < builder->count; i++)
        if (!builder->frames[i]->folded) {
            builder->count -= frame_is_launcher(builder->frames[builder->count - 1]);
            break;
        }
}

struct resolved_stack resolve_stack(const struct stack *stack, unsigned depth)
{
    struct builder builder;
    builder.count = 0;
    if (stack) {
        add_native(&builder, stack, depth);
        add_python(&builder, stack);
    }
    const struct frame **frames = scratch_take(builder.count * sizeof *frames);
    if (!frames)
        return (struct resolved_stack){0};
    return (struct resolved_stack){builder.count,
                                   memcpy(frames, builder.frames, builder.count * sizeof *frames)};
}

bool frame_equal(const struct frame *one, const struct frame *other)
{
    if (one->line != other->line || !same_text(frame_library(one), frame_library(other)))
        return false;
    if (!one->line)
        return one->offset == other->offset && same_text(one->function, other->function);
    return same_text(one->file, other->file) && same_text(one->function, other->function);
}

bool resolved_equal(const struct resolved_stack *one, const struct resolved_stack *other)
{
    if (one->count != other->count)
        return false;
    for (unsigned i = 0; i < one->count; i++)
        if (one->frames[i] != other->frames[i] && !frame_equal(one->frames[i], other->frames[i]))
            return false;
    return true;
}

unsigned resolved_hash(const struct resolved_stack *resolved)
{
    uint64_t mixed = 0;
    for (unsigned i = 0; i < resolved->count; i++) {
        const struct frame *frame = resolved->frames[i];
        mixed = mixed * 1000003 + (frame->line ? (uint64_t)frame->line : frame->offset);
    }
    return hash_word(mixed);
}

unsigned resolved_lead(const struct resolved_stack *resolved)
{
    static const char *const plumbing[] = {"lloc", "empty", "Storage", "resize", "c10::", NULL};
    for (unsigned i = 0; i < resolved->count; i++)
        if (!resolved->frames[i]->folded)
            return i;
    /* PyTorch's backward pass runs on a thread with none of the user's code. */
    for (unsigned i = 0; i < resolved->count; i++)
        if (starts_with(resolved->frames[i]->short_name, "torch::autograd::generated::"))
            return i;
    for (unsigned i = 0; i < resolved->count; i++)
        if (resolved->frames[i]->short_name &&
            !contains_any(resolved->frames[i]->short_name, plumbing))
            return i;
    return 0;
}

/* A stripped program's first frames are the runtime's, and the same for every site. */
struct resolved_stack resolved_telling_part(const struct resolved_stack *resolved)
{
    unsigned lead = resolved_lead(resolved);
    if (!resolved->count || !resolved->frames[lead]->function)
        return *resolved;
    return (struct resolved_stack){1, resolved->frames + lead};
}

struct resolved_stack resolved_own_part(const struct resolved_stack *resolved, unsigned most)
{
    struct resolved_stack own = {0, scratch_take(most * sizeof *own.frames)};
    for (unsigned i = 0; own.frames && i < resolved->count && own.count < most; i++)
        if (!resolved->frames[i]->folded)
            own.frames[own.count++] = resolved->frames[i];
    return own.count && own.frames[0]->function ? own : *resolved;
}

struct resolved_stack resolved_outline(const struct resolved_stack *resolved)
{
    enum { MOST = 12 };
    struct resolved_stack outline = {0, scratch_take(MOST * sizeof *outline.frames)};
    unsigned lead = resolved_lead(resolved);
    for (unsigned i = 0; outline.frames && i < resolved->count && outline.count < MOST; i++)
        if (!i || i == lead || i + 1 == lead || !resolved->frames[i]->folded)
            outline.frames[outline.count++] = resolved->frames[i];
    return outline;
}
