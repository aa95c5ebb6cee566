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
DATA folds<>+64(SB)/8, $0xdcb17aa4 // 2048 bits
DATA folds<>+72(SB)/8, $0xb9e02b86
GLOBL folds<>(SB), RODATA|NOPTR, $80

// FOLD moves acc on by the distance whose factors are in k, and adds data.
#define FOLD(k, acc, data, tmp) \
	VPCLMULQDQ $0x00, k, acc, tmp \
	VPCLMULQDQ $0x11, k, acc, acc \
	VPXOR      data, tmp, tmp     \
	VPXOR      tmp, acc, acc

// FOLD64 is FOLD for 64-byte registers.
#define FOLD64(k, acc, data, tmp) \
	VPCLMULQDQ $0x00, k, acc, tmp   \
	VPCLMULQDQ $0x11, k, acc, acc   \
	VPTERNLOGD $0x96, data, tmp, acc

// func fold(seed uint32, b []byte, copyTo *byte) uint32
TEXT ·fold(SB), NOSPLIT, $0-44
	MOVL           seed+0(FP), AX
	MOVQ           b_base+8(FP), SI
	MOVQ           b_len+16(FP), CX
	MOVQ           copyTo+32(FP), DI
	NOTL           AX
	VMOVD          AX, X10
	VBROADCASTI128 folds<>+0(SB), Y8
	XORL           DX, DX // how many bytes are done
	CMPQ           CX, $1024
	JB             load
	CMPB           ·canFold64(SB), $0
	JNE            wide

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

more:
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

	// With AVX-512 it takes 256 bytes at a time, and then leaves Y0 to Y3 as the loop above would have.
wide:
	VBROADCASTI32X4 folds<>+64(SB), Z11
	LEAQ            -256(CX), BX

wideLoad:
	VMOVDQU64  0(SI), Z4
	VMOVDQU64  64(SI), Z5
	VMOVDQU64  128(SI), Z6
	VMOVDQU64  192(SI), Z7
	PREFETCHT0 4096(SI)
	PREFETCHT0 4160(SI)
	PREFETCHT0 4224(SI)
	PREFETCHT0 4288(SI)
	TESTQ      DI, DI
	JZ         wideSum
	PREFETCHT0 2048(DI)
	PREFETCHT0 2112(DI)
	PREFETCHT0 2176(DI)
	PREFETCHT0 2240(DI)
	VMOVDQU64  Z4, 0(DI)
	VMOVDQU64  Z5, 64(DI)
	VMOVDQU64  Z6, 128(DI)
	VMOVDQU64  Z7, 192(DI)
	ADDQ       $256, DI

wideSum:
	TESTQ DX, DX
	JZ    wideFirst
	FOLD64(Z11, Z0, Z4, Z9)
	FOLD64(Z11, Z1, Z5, Z9)
	FOLD64(Z11, Z2, Z6, Z9)
	FOLD64(Z11, Z3, Z7, Z9)

wideNext:
	ADDQ $256, SI
	ADDQ $256, DX
	CMPQ DX, BX
	JBE  wideLoad

	VBROADCASTI32X4 folds<>+0(SB), Z11
	FOLD64(Z11, Z0, Z2, Z9)
	FOLD64(Z11, Z1, Z3, Z9)
	VMOVDQA         Y1, Y2
	VEXTRACTI64X4   $1, Z1, Y3
	VEXTRACTI64X4   $1, Z0, Y1
	JMP             more

wideFirst:
	VPXORQ    Z10, Z4, Z0
	VMOVDQA64 Z5, Z1
	VMOVDQA64 Z6, Z2
	VMOVDQA64 Z7, Z3
	JMP       wideNext
