	.macro load_arguments from
	mov \from + 0(%rsp), %rdi
	mov \from + 8(%rsp), %rsi
	mov \from + 16(%rsp), %rdx
	mov \from + 24(%rsp), %rcx
	mov \from + 32(%rsp), %r8
	mov \from + 40(%rsp), %r9
	mov \from + 112(%rsp), %r11
	.endm

# A probe jumps here with its number in eax, and with the address of the function's own code in
# r11, which shim_called may replace.
# No frame of ours is left while that runs.
	function shim_probe
	push %r11
	.cfi_adjust_cfa_offset 8
	push_call_frame
	call shim_called
	load_arguments 0
	add $120, %rsp
	.cfi_adjust_cfa_offset -120
	jmp *%r11
	end shim_probe

# The same for a function whose return matters. It may have 16 words of arguments on the stack, and
# two in vector registers.
	function shim_wrap
	push %r11
	.cfi_adjust_cfa_offset 8
	push_call_frame
	sub $128, %rsp
	.cfi_adjust_cfa_offset 128
	movups %xmm0, 0(%rsp)
	movups %xmm1, 16(%rsp)
	call shim_called
	movups 0(%rsp), %xmm0
	movups 16(%rsp), %xmm1
	.irp offset, 0, 16, 32, 48, 64, 80, 96, 112
	movups 256 + \offset(%rsp), %xmm2
	movups %xmm2, \offset(%rsp)
	.endr
	load_arguments 128
	call *%r11
	lea 128(%rsp), %rdi
	mov %rax, %rsi
	call shim_returned
	add $248, %rsp
	.cfi_adjust_cfa_offset -248
	ret
	end shim_wrap

# The debugger keeps a breakpoint here, and reads a Request from the arguments.
	function shim_request
	nop
	ret
	end shim_request

# Stands for a function whose output is not wanted.
	function shim_discard
	xor %eax, %eax
	ret
	end shim_discard

# The debugger puts a probe on this, as it does on the driver's functions.
	function shim_change_pool
	.fill 16, 1, 0x90
	ret
	end shim_change_pool

# Rust has no stable way to declare a thread-local variable without its standard library.
	function shim_thread_state
	mov shim_thread@gottpoff(%rip), %rax
	add %fs:0, %rax
	ret
	end shim_thread_state

	.section .tbss, "awT", @nobits
	.balign 8
shim_thread:
	.zero 32
	.text

