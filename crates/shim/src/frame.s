# Completes a protocol::CallFrame below two words on the stack, and points rdi at it. The number of
# the function is in eax.
	.macro push_call_frame
	sub $112, %rsp
	.cfi_adjust_cfa_offset 112
	mov %rdi, 0(%rsp)
	mov %rsi, 8(%rsp)
	mov %rdx, 16(%rsp)
	mov %rcx, 24(%rsp)
	mov %r8, 32(%rsp)
	mov %r9, 40(%rsp)
	mov %rbx, 48(%rsp)
	mov %rbp, 56(%rsp)
	mov %r12, 64(%rsp)
	mov %r13, 72(%rsp)
	mov %r14, 80(%rsp)
	mov %r15, 88(%rsp)
	mov %rax, 96(%rsp)
	lea 128(%rsp), %rax
	mov %rax, 104(%rsp)
	mov %rsp, %rdi
	.endm

	.macro function name
	.globl \name
	.hidden \name
	.type \name, @function
\name:
	.cfi_startproc
	.endm

	.macro end name
	.cfi_endproc
	.size \name, . - \name
	.endm

	.section .note.GNU-stack, "", @progbits
	.text

# Nothing that Rust defines is exported, so NVTX finds its tool through this.
	.globl InitializeInjectionNvtxExtension
	.type InitializeInjectionNvtxExtension, @function
InitializeInjectionNvtxExtension:
	.cfi_startproc
	jmp shim_initialize_nvtx
	end InitializeInjectionNvtxExtension

