	.text
	.file	"kdsl"
	.section	.rodata.cst8,"aM",@progbits,8
	.p2align	3, 0x0
.LCPI0_0:
	.quad	0x4010000000000000
.LCPI0_1:
	.quad	0x42e0000000000000
	.text
	.p2align	4, 0x90
	.type	py_pick.x86_64,@function
py_pick.x86_64:
	.cfi_startproc
	pushq	%rbx
	.cfi_def_cfa_offset 16
	subq	$192, %rsp
	.cfi_def_cfa_offset 208
	.cfi_offset %rbx, -16
	movq	%rcx, %rbx
	movabsq	$140737488355328, %rax
	testq	%rcx, %rcx
	setns	%cl
	cmpq	%rax, %rbx
	setl	%r9b
	testb	%r9b, %cl
	je	.LBB0_1
	testq	%r8, %r8
	setns	%cl
	cmpq	%rax, %r8
	setl	%al
	testb	%al, %cl
	je	.LBB0_4
	cvtsi2sd	%rbx, %xmm0
	mulsd	.LCPI0_0(%rip), %xmm0
	cvtsi2sd	%r8, %xmm2
	mulsd	%xmm0, %xmm2
	movsd	.LCPI0_1(%rip), %xmm1
	ucomisd	%xmm2, %xmm1
	jbe	.LBB0_6
	ucomisd	%xmm0, %xmm1
	jbe	.LBB0_9
	leaq	(,%rbx,4), %rax
	movq	%rax, %rcx
	imulq	%r8, %rcx
	testq	%rcx, %rcx
	sete	%r9b
	testq	%rdi, %rdi
	setne	%r10b
	orb	%r9b, %r10b
	je	.LBB0_11
	testq	%rax, %rax
	sete	%r9b
	testq	%rdx, %rdx
	setne	%r10b
	orb	%r9b, %r10b
	je	.LBB0_13
	leaq	(%rdi,%rcx), %r9
	addq	%rdx, %rax
	testq	%rcx, %rcx
	sete	%cl
	cmpq	%rdi, %rax
	setbe	%al
	cmpq	%rdx, %r9
	setbe	%r9b
	orb	%cl, %al
	orb	%r9b, %al
	je	.LBB0_15
	movq	%rsi, 16(%rsp)
	movq	%r8, 24(%rsp)
	movq	%rdi, 32(%rsp)
	movq	%rdx, 40(%rsp)
	cmpq	$2, %rbx
	jl	.LBB0_18
	leaq	(%rbx,%rbx), %rax
	leaq	(%rax,%rax,2), %rax
	orq	%rbx, %rax
	orq	$6, %rax
	cmpq	$4095, %rax
	jbe	.LBB0_18
	leaq	py_pick.x86_64.parallel(%rip), %rdi
	leaq	16(%rsp), %rsi
	movl	$6, %ecx
	movq	%rbx, %rdx
	callq	kdsl_rt_parallel@PLT
	jmp	.LBB0_20
.LBB0_18:
	leaq	16(%rsp), %rdi
	xorl	%esi, %esi
	movq	%rbx, %rdx
	callq	py_pick.x86_64.parallel
.LBB0_20:
	testl	%eax, %eax
	jne	.LBB0_22
	movq	%rbx, 8(%rsp)
	leaq	.L__unnamed_1(%rip), %rax
	movq	%rax, 16(%rsp)
	movq	$0, 24(%rsp)
	movq	$-1, 32(%rsp)
	leaq	8(%rsp), %rax
	movq	%rax, 104(%rsp)
	movq	$4, 112(%rsp)
	movq	$0, 120(%rsp)
	leaq	16(%rsp), %rdi
	movl	$2, %esi
	callq	kdsl_rt_print@PLT
	xorl	%eax, %eax
.LBB0_22:
	addq	$192, %rsp
	.cfi_def_cfa_offset 16
	popq	%rbx
	.cfi_def_cfa_offset 8
	retq
.LBB0_1:
	.cfi_def_cfa_offset 208
	leaq	.L__unnamed_2(%rip), %rsi
	movl	$17, %edi
	movq	%rbx, %rdx
	jmp	.LBB0_2
.LBB0_4:
	leaq	.L__unnamed_3(%rip), %rsi
	movl	$17, %edi
	movq	%r8, %rdx
.LBB0_2:
	xorl	%eax, %eax
	callq	kdsl_rt_fail@PLT
	movl	$17, %eax
	jmp	.LBB0_22
.LBB0_6:
	leaq	.L__unnamed_4(%rip), %rsi
	jmp	.LBB0_7
.LBB0_9:
	leaq	.L__unnamed_5(%rip), %rsi
	jmp	.LBB0_7
.LBB0_11:
	leaq	.L__unnamed_6(%rip), %rsi
	jmp	.LBB0_7
.LBB0_13:
	leaq	.L__unnamed_7(%rip), %rsi
.LBB0_7:
	movl	$17, %edi
	xorl	%eax, %eax
	callq	kdsl_rt_fail@PLT
	movl	$17, %eax
	jmp	.LBB0_22
.LBB0_15:
	leaq	.L__unnamed_8(%rip), %rsi
	movl	$16, %edi
	xorl	%eax, %eax
	callq	kdsl_rt_fail@PLT
	movl	$16, %eax
	jmp	.LBB0_22
.Lfunc_end0:
	.size	py_pick.x86_64, .Lfunc_end0-py_pick.x86_64
	.cfi_endproc

	.p2align	4, 0x90
	.type	py_pick.x86_64.parallel,@function
py_pick.x86_64.parallel:
	.cfi_startproc
	xorl	%eax, %eax
	cmpq	%rdx, %rsi
	jge	.LBB1_7
	pushq	%rbp
	.cfi_def_cfa_offset 16
	pushq	%r14
	.cfi_def_cfa_offset 24
	pushq	%rbx
	.cfi_def_cfa_offset 32
	.cfi_offset %rbx, -32
	.cfi_offset %r14, -24
	.cfi_offset %rbp, -16
	movq	%rdx, %r8
	movq	(%rdi), %rdx
	movq	8(%rdi), %rcx
	movq	24(%rdi), %r9
	movq	%rdx, %r10
	shrq	$63, %r10
	leaq	-1(%rcx), %r11
	cmpq	%r11, %rdx
	setg	%r11b
	leaq	(,%rdx,4), %rbx
	movq	%rcx, %r14
	imulq	%rsi, %r14
	leaq	(%rbx,%r14,4), %rbx
	addq	16(%rdi), %rbx
	leaq	(,%rcx,4), %rdi
	.p2align	4, 0x90
.LBB1_2:
	testb	%r10b, %r10b
	jne	.LBB1_3
	testb	%r11b, %r11b
	jne	.LBB1_3
	movl	(%rbx), %ebp
	movl	%ebp, (%r9,%rsi,4)
	addq	$1, %rsi
	addq	%rdi, %rbx
	cmpq	%r8, %rsi
	jl	.LBB1_2
.LBB1_6:
	popq	%rbx
	.cfi_def_cfa_offset 24
	popq	%r14
	.cfi_def_cfa_offset 16
	popq	%rbp
	.cfi_def_cfa_offset 8
	.cfi_restore %rbx
	.cfi_restore %r14
	.cfi_restore %rbp
.LBB1_7:
	retq
.LBB1_3:
	.cfi_def_cfa_offset 32
	.cfi_offset %rbx, -32
	.cfi_offset %rbp, -16
	.cfi_offset %r14, -24
	leaq	.L__unnamed_9(%rip), %rsi
	movl	$7, %edi
	xorl	%eax, %eax
	callq	kdsl_rt_fail@PLT
	movl	$7, %eax
	jmp	.LBB1_6
.Lfunc_end1:
	.size	py_pick.x86_64.parallel, .Lfunc_end1-py_pick.x86_64.parallel
	.cfi_endproc

	.section	.text.unlikely.,"ax",@progbits
	.p2align	4, 0x90
	.type	py_pick.first,@function
py_pick.first:
	.cfi_startproc
	pushq	%r15
	.cfi_def_cfa_offset 16
	pushq	%r14
	.cfi_def_cfa_offset 24
	pushq	%r13
	.cfi_def_cfa_offset 32
	pushq	%r12
	.cfi_def_cfa_offset 40
	pushq	%rbx
	.cfi_def_cfa_offset 48
	.cfi_offset %rbx, -48
	.cfi_offset %r12, -40
	.cfi_offset %r13, -32
	.cfi_offset %r14, -24
	.cfi_offset %r15, -16
	movq	%r8, %rbx
	movq	%rcx, %r14
	movq	%rdx, %r15
	movq	%rsi, %r12
	movq	%rdi, %r13
	callq	kdsl_rt_abi_1@PLT
	callq	kdsl_rt_cpu@PLT
	leaq	py_pick.x86_64(%rip), %rax
	movq	%rax, py_pick.chosen(%rip)
	movq	%r13, %rdi
	movq	%r12, %rsi
	movq	%r15, %rdx
	movq	%r14, %rcx
	movq	%rbx, %r8
	popq	%rbx
	.cfi_def_cfa_offset 40
	popq	%r12
	.cfi_def_cfa_offset 32
	popq	%r13
	.cfi_def_cfa_offset 24
	popq	%r14
	.cfi_def_cfa_offset 16
	popq	%r15
	.cfi_def_cfa_offset 8
	jmp	py_pick.x86_64
.Lfunc_end2:
	.size	py_pick.first, .Lfunc_end2-py_pick.first
	.cfi_endproc

	.text
	.globl	py_pick
	.p2align	4, 0x90
	.type	py_pick,@function
py_pick:
.Lpy_pick$local:
	.type	.Lpy_pick$local,@function
	.cfi_startproc
	movq	py_pick.chosen(%rip), %rax
	jmpq	*%rax
.Lfunc_end3:
	.size	py_pick, .Lfunc_end3-py_pick
	.size	.Lpy_pick$local, .Lfunc_end3-py_pick
	.cfi_endproc

	.section	.rodata.cst8,"aM",@progbits,8
	.p2align	3, 0x0
.LCPI4_0:
	.quad	0x4010000000000000
.LCPI4_1:
	.quad	0x42e0000000000000
	.text
	.p2align	4, 0x90
	.type	py_pick.extents,@function
py_pick.extents:
	.cfi_startproc
	pushq	%rax
	.cfi_def_cfa_offset 16
	movabsq	$140737488355328, %rax
	testq	%rcx, %rcx
	setns	%dl
	cmpq	%rax, %rcx
	setl	%sil
	testb	%sil, %dl
	je	.LBB4_5
	testq	%r8, %r8
	setns	%dl
	cmpq	%rax, %r8
	setl	%al
	testb	%al, %dl
	je	.LBB4_6
	cvtsi2sd	%rcx, %xmm0
	mulsd	.LCPI4_0(%rip), %xmm0
	cvtsi2sd	%r8, %xmm2
	mulsd	%xmm0, %xmm2
	movsd	.LCPI4_1(%rip), %xmm1
	ucomisd	%xmm2, %xmm1
	jbe	.LBB4_9
	ucomisd	%xmm0, %xmm1
	jbe	.LBB4_10
	movq	%rcx, (%r9)
	movq	%r8, 8(%r9)
	movq	%rcx, 16(%r9)
	xorl	%eax, %eax
	popq	%rcx
	.cfi_def_cfa_offset 8
	retq
.LBB4_5:
	.cfi_def_cfa_offset 16
	leaq	.L__unnamed_2(%rip), %rsi
	movl	$17, %edi
	movq	%rcx, %rdx
	jmp	.LBB4_7
.LBB4_6:
	leaq	.L__unnamed_3(%rip), %rsi
	movl	$17, %edi
	movq	%r8, %rdx
.LBB4_7:
	xorl	%eax, %eax
	callq	kdsl_rt_fail@PLT
	jmp	.LBB4_8
.LBB4_9:
	leaq	.L__unnamed_4(%rip), %rsi
	jmp	.LBB4_11
.LBB4_10:
	leaq	.L__unnamed_5(%rip), %rsi
.LBB4_11:
	movl	$17, %edi
	xorl	%eax, %eax
	callq	kdsl_rt_fail@PLT
.LBB4_8:
	movl	$17, %eax
	popq	%rcx
	.cfi_def_cfa_offset 8
	retq
.Lfunc_end4:
	.size	py_pick.extents, .Lfunc_end4-py_pick.extents
	.cfi_endproc

	.p2align	4, 0x90
	.type	py_pick.call,@function
py_pick.call:
	.cfi_startproc
	movq	(%rdi), %rax
	movq	8(%rdi), %rcx
	movq	(%rcx), %rsi
	movq	16(%rdi), %rdx
	movq	24(%rdi), %rcx
	movq	(%rcx), %rcx
	movq	32(%rdi), %rdi
	movq	(%rdi), %r8
	movq	py_pick.chosen(%rip), %r9
	movq	%rax, %rdi
	jmpq	*%r9
.Lfunc_end5:
	.size	py_pick.call, .Lfunc_end5-py_pick.call
	.cfi_endproc

	.p2align	4, 0x90
	.type	py_pick.call_extents,@function
py_pick.call_extents:
	.cfi_startproc
	movq	%rsi, %r9
	movq	(%rdi), %rax
	movq	8(%rdi), %rcx
	movq	(%rcx), %rsi
	movq	16(%rdi), %rdx
	movq	24(%rdi), %rcx
	movq	(%rcx), %rcx
	movq	32(%rdi), %rdi
	movq	(%rdi), %r8
	movq	%rax, %rdi
	jmp	py_pick.extents
.Lfunc_end6:
	.size	py_pick.call_extents, .Lfunc_end6-py_pick.call_extents
	.cfi_endproc

	.type	.L__unnamed_2,@object
	.section	.rodata.str1.1,"aMS",@progbits,1
.L__unnamed_2:
	.asciz	"version1.kdsl:5:20: error[argument]: the size `M` is %lld, but must be from 0 to 140737488355327"
	.size	.L__unnamed_2, 97

	.type	.L__unnamed_3,@object
.L__unnamed_3:
	.asciz	"version1.kdsl:5:23: error[argument]: the size `N` is %lld, but must be from 0 to 140737488355327"
	.size	.L__unnamed_3, 97

	.type	.L__unnamed_4,@object
.L__unnamed_4:
	.asciz	"version1.kdsl:5:13: error[argument]: a tensor of shape `[M, N]` would take 140737488355328 bytes or more"
	.size	.L__unnamed_4, 105

	.type	.L__unnamed_5,@object
.L__unnamed_5:
	.asciz	"version1.kdsl:5:40: error[argument]: a tensor of shape `[M]` would take 140737488355328 bytes or more"
	.size	.L__unnamed_5, 102

	.type	.L__unnamed_6,@object
.L__unnamed_6:
	.asciz	"version1.kdsl:5:13: error[argument]: `x` is a null pointer, but has elements"
	.size	.L__unnamed_6, 77

	.type	.L__unnamed_7,@object
.L__unnamed_7:
	.asciz	"version1.kdsl:5:40: error[argument]: `y` is a null pointer, but has elements"
	.size	.L__unnamed_7, 77

	.type	.L__unnamed_8,@object
.L__unnamed_8:
	.asciz	"version1.kdsl:5:40: error[alias]: `y` is written, so it may not overlap `x`"
	.size	.L__unnamed_8, 76

	.type	.L__unnamed_9,@object
.L__unnamed_9:
	.asciz	"version1.kdsl:6:41: error[bounds]: index %lld is out of bounds for axis 1 of `x`, of extent %lld"
	.size	.L__unnamed_9, 97

	.type	.L__unnamed_1,@object
.L__unnamed_1:
	.asciz	"picked"
	.size	.L__unnamed_1, 7

	.type	py_pick.chosen,@object
	.data
	.p2align	3, 0x0
py_pick.chosen:
	.quad	py_pick.first
	.size	py_pick.chosen, 8

	.type	.L__unnamed_10,@object
	.section	.rodata.str1.1,"aMS",@progbits,1
.L__unnamed_10:
	.asciz	"version1.kdsl:5:8: error[cpu]: "
	.size	.L__unnamed_10, 32

	.type	.L__unnamed_11,@object
.L__unnamed_11:
	.asciz	"x"
	.size	.L__unnamed_11, 2

	.type	.L__unnamed_12,@object
.L__unnamed_12:
	.asciz	"[M, N]"
	.size	.L__unnamed_12, 7

	.type	.L__unnamed_13,@object
.L__unnamed_13:
	.asciz	"column"
	.size	.L__unnamed_13, 7

	.type	.L__unnamed_14,@object
.L__unnamed_14:
	.zero	1
	.size	.L__unnamed_14, 1

	.type	.L__unnamed_15,@object
.L__unnamed_15:
	.asciz	"y"
	.size	.L__unnamed_15, 2

	.type	.L__unnamed_16,@object
.L__unnamed_16:
	.asciz	"[M]"
	.size	.L__unnamed_16, 4

	.type	.L__unnamed_17,@object
.L__unnamed_17:
	.asciz	"M"
	.size	.L__unnamed_17, 2

	.type	.L__unnamed_18,@object
.L__unnamed_18:
	.asciz	"N"
	.size	.L__unnamed_18, 2

	.type	.Lpy_pick.parameters,@object
	.section	.data.rel.ro,"aw",@progbits
	.p2align	4, 0x0
.Lpy_pick.parameters:
	.quad	.L__unnamed_11
	.quad	.L__unnamed_12
	.long	0
	.long	3
	.long	2
	.long	3
	.long	4
	.long	4294967295
	.long	4294967295
	.long	4294967295
	.long	4294967295
	.long	4294967295
	.long	4294967295
	.zero	4
	.quad	.L__unnamed_13
	.quad	.L__unnamed_14
	.long	3
	.long	4
	.long	0
	.zero	32,255
	.zero	4
	.quad	.L__unnamed_15
	.quad	.L__unnamed_16
	.long	1
	.long	3
	.long	1
	.long	3
	.long	4294967295
	.long	4294967295
	.long	4294967295
	.long	4294967295
	.long	4294967295
	.long	4294967295
	.long	4294967295
	.zero	4
	.quad	.L__unnamed_17
	.quad	.L__unnamed_14
	.long	4
	.long	4
	.long	0
	.zero	32,255
	.zero	4
	.quad	.L__unnamed_18
	.quad	.L__unnamed_14
	.long	4
	.long	4
	.long	0
	.zero	32,255
	.zero	4
	.size	.Lpy_pick.parameters, 320

	.type	.L__unnamed_19,@object
	.section	.rodata.str1.1,"aMS",@progbits,1
.L__unnamed_19:
	.asciz	"pick"
	.size	.L__unnamed_19, 5

	.type	.L__unnamed_20,@object
.L__unnamed_20:
	.asciz	"version1.kdsl:5:8"
	.size	.L__unnamed_20, 18

	.type	.L__unnamed_21,@object
.L__unnamed_21:
	.asciz	"Picks an element of each row."
	.size	.L__unnamed_21, 30

	.type	py_pick_descriptor,@object
	.section	.data.rel.ro,"aw",@progbits
	.globl	py_pick_descriptor
	.p2align	4, 0x0
py_pick_descriptor:
	.quad	.L__unnamed_19
	.quad	.L__unnamed_20
	.quad	.L__unnamed_21
	.quad	.L__unnamed_14
	.quad	.Lpy_pick.parameters
	.quad	5
	.quad	py_pick.call
	.quad	py_pick.call_extents
	.size	py_pick_descriptor, 64

	.section	".note.GNU-stack","",@progbits
