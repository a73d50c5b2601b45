/* dlsym, dlopen and dlmopen. glibc finds the caller's scope, its run path and what RTLD_NEXT means
 * from the return address, so the real function must be reached by a jump, which C cannot promise.
 * See struct route. */
    .text

#if defined(__x86_64__)

.macro routed name
    .globl \name
    .hidden route_\name
    .type \name, %function
    .p2align 4
\name:
    .cfi_startproc
    endbr64
    mov (%rsp), %rcx
    sub $24, %rsp
    .cfi_adjust_cfa_offset 24
    mov %rdi, (%rsp)
    mov %rsi, 8(%rsp)
    mov %rdx, 16(%rsp)
    call route_\name
    mov %rdx, %rcx
    mov (%rsp), %rdi
    mov 8(%rsp), %rsi
    mov 16(%rsp), %rdx
    add $24, %rsp
    .cfi_adjust_cfa_offset -24
    test %rax, %rax
    jz 1f
    jmp *%rax
1:  mov %rcx, %rax
    ret
    .cfi_endproc
    .size \name, . - \name
.endm

#elif defined(__aarch64__)

.macro routed name
    .globl \name
    .hidden route_\name
    .type \name, %function
    .p2align 4
\name:
    .cfi_startproc
    hint 34 /* bti c */
    mov x3, x30
    stp x29, x30, [sp, -48]!
    .cfi_adjust_cfa_offset 48
    .cfi_offset x29, -48
    .cfi_offset x30, -40
    stp x0, x1, [sp, 16]
    str x2, [sp, 32]
    bl route_\name
    mov x16, x0
    mov x17, x1
    ldp x0, x1, [sp, 16]
    ldr x2, [sp, 32]
    ldp x29, x30, [sp], 48
    .cfi_adjust_cfa_offset -48
    .cfi_restore x29
    .cfi_restore x30
    cbz x16, 1f
    br x16
1:  mov x0, x17
    ret
    .cfi_endproc
    .size \name, . - \name
.endm

#else
#error "libcudapool supports x86-64 and aarch64"
#endif

    routed dlsym
    routed dlopen
    routed dlmopen

    .section .note.GNU-stack, "", %progbits
