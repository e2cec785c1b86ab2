# The instructions whose encodings swlink learns from the slave assembler.
# Each line is assembled several times with other operands in the braces, and the words compared.
# Only the first three are required. A mnemonic's second line is tried if its first is refused.
	ldl	${ra}, {disp}(${rb})
	ldi	${ra}, {disp}(${rb})
	ldih	${ra}, {disp}(${rb})
	bis	${ra}, ${rb}, ${rc}
	nop
	call	${ra}, (${rb}), {hint}
	jmp	${ra}, (${rb}), {hint}
	ret	$31, (${rb}), 1
	br	${ra}, .+4+{offset}
	bsr	${ra}, .+4+{offset}
	beq	${ra}, .+4+{offset}
	bne	${ra}, .+4+{offset}
	blt	${ra}, .+4+{offset}
	ble	${ra}, .+4+{offset}
	bgt	${ra}, .+4+{offset}
	bge	${ra}, .+4+{offset}
	blbc	${ra}, .+4+{offset}
	blbs	${ra}, .+4+{offset}
	fbeq	$f{ra}, .+4+{offset}
	fbne	$f{ra}, .+4+{offset}
	fblt	$f{ra}, .+4+{offset}
	fble	$f{ra}, .+4+{offset}
	fbgt	$f{ra}, .+4+{offset}
	fbge	$f{ra}, .+4+{offset}
	addl	${ra}, ${rb}, ${rc}
	addw	${ra}, ${rb}, ${rc}
	subl	${ra}, ${rb}, ${rc}
	ldw	${ra}, {disp}(${rb})
	flds	$f{ra}, {disp}(${rb})
	faddd	$f{ra}, $f{rb}, $f{rc}
	fcpys	$f{ra}, $f{rb}, $f{rc}
	fldd	$f{ra}, {disp}(${rb})
	fstd	$f{ra}, {disp}(${rb})
	fbeq	${ra}, .+4+{offset}
	fbne	${ra}, .+4+{offset}
	fblt	${ra}, .+4+{offset}
	fble	${ra}, .+4+{offset}
	fbgt	${ra}, .+4+{offset}
	fbge	${ra}, .+4+{offset}
	flds	${ra}, {disp}(${rb})
	faddd	${ra}, ${rb}, ${rc}
	fcpys	${ra}, ${rb}, ${rc}
	fldd	${ra}, {disp}(${rb})
	fstd	${ra}, {disp}(${rb})
