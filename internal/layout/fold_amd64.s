//go:build !portable

#include "textflag.h"

// To move 16 bytes D bits down the message, multiply their halves by
// x^(D+31) and x^(D-33), modulo the Castagnoli polynomial and bit-reflected.
DATA folds<>+0(SB)/8, $0x6992cea2 // 1024 bits
DATA folds<>+8(SB)/8, $0x0d3b6092
DATA folds<>+16(SB)/8, $0x740eef02 // 512 bits
DATA folds<>+24(SB)/8, $0x9e4addf8
DATA folds<>+32(SB)/8, $0x3da6d0cb // 256 bits
DATA folds<>+40(SB)/8, $0xba4fc28e
DATA folds<>+48(SB)/8, $0xf20c0dfe // 128 bits
DATA folds<>+56(SB)/8, $0x493c7d27
GLOBL folds<>(SB), RODATA|NOPTR, $64

// FOLD moves acc on by the distance whose factors are in k, and adds data.
#define FOLD(k, acc, data, tmp) \
	VPCLMULQDQ $0x00, k, acc, tmp \
	VPCLMULQDQ $0x11, k, acc, acc \
	VPXOR      data, tmp, tmp     \
	VPXOR      tmp, acc, acc

// func fold(seed uint32, b []byte, copyTo *byte) uint32
TEXT ·fold(SB), NOSPLIT, $0-44
	MOVL           seed+0(FP), AX
	MOVQ           b_base+8(FP), SI
	MOVQ           b_len+16(FP), CX
	MOVQ           copyTo+32(FP), DI
	NOTL           AX
	VMOVD          AX, X10
	VBROADCASTI128 folds<>+0(SB), Y8
	XORL           DX, DX

load:
	VMOVDQU    0(SI), Y4
	VMOVDQU    32(SI), Y5
	VMOVDQU    64(SI), Y6
	VMOVDQU    96(SI), Y7
	PREFETCHT0 2048(SI)
	PREFETCHT0 2112(SI)
	TESTQ      DI, DI
	JZ         sum
	PREFETCHT0 2048(DI)
	PREFETCHT0 2112(DI)
	VMOVDQU    Y4, 0(DI)
	VMOVDQU    Y5, 32(DI)
	VMOVDQU    Y6, 64(DI)
	VMOVDQU    Y7, 96(DI)
	ADDQ       $128, DI

sum:
	TESTQ DX, DX
	JZ    first
	FOLD(Y8, Y0, Y4, Y9)
	FOLD(Y8, Y1, Y5, Y9)
	FOLD(Y8, Y2, Y6, Y9)
	FOLD(Y8, Y3, Y7, Y9)

next:
	ADDQ $128, SI
	ADDQ $128, DX
	CMPQ DX, CX
	JB   load

	VBROADCASTI128 folds<>+16(SB), Y8
	FOLD(Y8, Y0, Y2, Y9)
	FOLD(Y8, Y1, Y3, Y9)
	VBROADCASTI128 folds<>+32(SB), Y8
	FOLD(Y8, Y0, Y1, Y9)
	VEXTRACTI128   $1, Y0, X1
	VMOVDQU        folds<>+48(SB), X8
	FOLD(X8, X0, X1, X9)
	VMOVQ          X0, BX
	VPEXTRQ        $1, X0, CX
	VZEROUPPER
	XORL           AX, AX
	CRC32Q         BX, AX
	CRC32Q         CX, AX
	NOTL           AX
	MOVL           AX, ret+40(FP)
	RET

first:
	VPXOR   Y10, Y4, Y0
	VMOVDQA Y5, Y1
	VMOVDQA Y6, Y2
	VMOVDQA Y7, Y3
	JMP     next
