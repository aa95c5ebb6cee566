//go:build !race && !portable

#include "go_asm.h"
#include "textflag.h"

// PREFETCHW (AX), which the assembler does not know.
#define CLAIM BYTE $0x0f; BYTE $0x0d; BYTE $0x08

// func claim(p *byte)
TEXT ·claim(SB), NOSPLIT, $0-8
	MOVQ p+0(FP), AX
	ADDQ $const_claimAhead, AX
	MOVQ $(const_claimBytes/64), CX

line:
	CLAIM
	ADDQ $64, AX
	DECQ CX
	JNZ  line
	RET
