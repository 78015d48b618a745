# Every stub calls this with its function's number in eax.
	function shim_enter
	push_call_frame
	call shim_forward
	add $112, %rsp
	.cfi_adjust_cfa_offset -112
	ret
	end shim_enter

# A stub calls and does not jump, so that a backtrace shows which function was called.
	.macro stub name, number
	.balign 16
	.type \name, @function
\name:
	.cfi_startproc
	mov $\number, %eax
	call shim_enter
	ret
	.cfi_endproc
	.size \name, . - \name
	.endm

# An entry does the first instruction of a stub in its own way.
# Its jump is spelled out so that it is never the short one.
	.macro entry name, number
	mov $\number, %eax
	.byte 0xe9
	.long \name + 5 - (. + 4)
	.endm

	.balign 16
