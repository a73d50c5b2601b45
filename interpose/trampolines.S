/* What C cannot promise at every optimisation level.
 *
 * dlsym: glibc finds the caller's scope, and what RTLD_NEXT means, from the return address, so
 * the real dlsym must be reached by a jump. See routing_dlsym.
 *
 * call_on_stack(function, top): calls function() on another stack. */
    .text
    .globl dlsym, call_on_stack
    .hidden call_on_stack, routing_dlsym
    .type dlsym, %function
    .type call_on_stack, %function

#if defined(__x86_64__)

    .p2align 4
dlsym:
    .cfi_startproc
    endbr64
    mov (%rsp), %rdx
    sub $24, %rsp
    .cfi_adjust_cfa_offset 24
    mov %rdi, (%rsp)
    mov %rsi, 8(%rsp)
    call routing_dlsym
    mov (%rsp), %rdi
    mov 8(%rsp), %rsi
    add $24, %rsp
    .cfi_adjust_cfa_offset -24
    test %rax, %rax
    jz 1f
    jmp *%rax
1:  mov %rdx, %rax
    ret
    .cfi_endproc
    .size dlsym, . - dlsym

call_on_stack:
    .cfi_startproc
    push %rbp
    .cfi_adjust_cfa_offset 8
    .cfi_offset %rbp, -16
    mov %rsp, %rbp
    .cfi_def_cfa_register %rbp
    mov %rsi, %rsp
    call *%rdi
    leave
    .cfi_def_cfa %rsp, 8
    ret
    .cfi_endproc

#elif defined(__aarch64__)

    .p2align 4
dlsym:
    .cfi_startproc
    hint 34 /* bti c */
    mov x2, x30
    stp x29, x30, [sp, -32]!
    .cfi_adjust_cfa_offset 32
    .cfi_offset x29, -32
    .cfi_offset x30, -24
    stp x0, x1, [sp, 16]
    bl routing_dlsym
    mov x16, x0
    mov x17, x1
    ldp x0, x1, [sp, 16]
    ldp x29, x30, [sp], 32
    .cfi_adjust_cfa_offset -32
    .cfi_restore x29
    .cfi_restore x30
    cbz x16, 1f
    br x16
1:  mov x0, x17
    ret
    .cfi_endproc
    .size dlsym, . - dlsym

call_on_stack:
    .cfi_startproc
    stp x29, x30, [sp, -16]!
    .cfi_adjust_cfa_offset 16
    .cfi_offset x29, -16
    .cfi_offset x30, -8
    mov x29, sp
    .cfi_def_cfa_register x29
    mov sp, x1
    blr x0
    mov sp, x29
    ldp x29, x30, [sp], 16
    .cfi_def_cfa sp, 0
    ret
    .cfi_endproc

#else
#error "libcudapool supports x86-64 and aarch64"
#endif

    .size call_on_stack, . - call_on_stack
    .section .note.GNU-stack, "", %progbits
