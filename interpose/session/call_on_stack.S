/* call_on_stack(function, top): calls function() on another stack. */
    .text
    .globl call_on_stack
    .hidden call_on_stack
    .type call_on_stack, %function
call_on_stack:
#if defined(__x86_64__)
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
#else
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
#endif
    .size call_on_stack, . - call_on_stack
    .section .note.GNU-stack, "", %progbits
