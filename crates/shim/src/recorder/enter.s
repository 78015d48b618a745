# A probe jumps here with its number in eax, and with the address of the function's own code in
# r11. No frame of ours is left while that runs, so exceptions and backtraces pass as they did.
	function shim_probe
	push %r11
	.cfi_adjust_cfa_offset 8
	push_call_frame
	call shim_record
	mov 0(%rsp), %rdi
	mov 8(%rsp), %rsi
	mov 16(%rsp), %rdx
	mov 24(%rsp), %rcx
	mov 32(%rsp), %r8
	mov 40(%rsp), %r9
	add $112, %rsp
	.cfi_adjust_cfa_offset -112
	pop %r11
	.cfi_adjust_cfa_offset -8
	jmp *%r11
	end shim_probe

# The same for a function whose result matters, and whose arguments are all in registers.
	function shim_wrap
	push %r11
	.cfi_adjust_cfa_offset 8
	push_call_frame
	call shim_call_and_record
	add $120, %rsp
	.cfi_adjust_cfa_offset -120
	ret
	end shim_wrap

# The debugger keeps a breakpoint here, and reads a Request from the arguments.
	function shim_request
	nop
	ret
	end shim_request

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
	.zero 16
	.text

