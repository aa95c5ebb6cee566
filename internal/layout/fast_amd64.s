//go:build !portable

#include "textflag.h"

// func sumShort(seed uint32, b []byte) uint32
TEXT ·sumShort(SB), NOSPLIT, $0-36
	MOVL seed+0(FP), AX
	MOVQ b_base+8(FP), SI
	MOVQ b_len+16(FP), CX
	NOTL AX
	PREFETCHT0 1024(SI)
	CMPQ CX, $32
	JB   by8

by32:
	CRC32Q 0(SI), AX
	CRC32Q 8(SI), AX
	CRC32Q 16(SI), AX
	CRC32Q 24(SI), AX
	ADDQ   $32, SI
	SUBQ   $32, CX
	CMPQ   CX, $32
	JAE    by32

by8:
	CMPQ   CX, $8
	JB     by4
	CRC32Q (SI), AX
	ADDQ   $8, SI
	SUBQ   $8, CX
	JMP    by8

by4:
	TESTQ  CX, CX
	JZ     done
	CRC32L (SI), AX

done:
	NOTL AX
	MOVL AX, ret+32(FP)
	RET

// func publishShort(frame *byte, msg []byte, seed uint32, stamp uint64)
TEXT ·publishShort(SB), NOSPLIT, $0-48
	MOVQ frame+0(FP), R8
	MOVQ msg_base+8(FP), SI
	MOVQ msg_len+16(FP), CX
	MOVL seed+32(FP), AX
	MOVQ stamp+40(FP), R10

	// The next append's lock waits for these stores, so have their lines at hand.
	PREFETCHT0 1024(R8)
	PREFETCHT0 1088(R8)

	LEAL   0x10000000(CX), R9 // the word of a message frame
	XORL   R9, AX
	NOTL   AX
	CRC32Q R10, AX
	LEAQ   16(R8), DI
	CMPQ   CX, $32
	JB     by8

by32:
	MOVOU  0(SI), X0
	MOVOU  16(SI), X1
	CRC32Q 0(SI), AX
	CRC32Q 8(SI), AX
	CRC32Q 16(SI), AX
	CRC32Q 24(SI), AX
	MOVOU  X0, 0(DI)
	MOVOU  X1, 16(DI)
	ADDQ   $32, SI
	ADDQ   $32, DI
	SUBQ   $32, CX
	CMPQ   CX, $32
	JAE    by32

by8:
	CMPQ   CX, $8
	JB     by4
	MOVQ   (SI), DX
	CRC32Q DX, AX
	MOVQ   DX, (DI)
	ADDQ   $8, SI
	ADDQ   $8, DI
	SUBQ   $8, CX
	JMP    by8

by4:
	CMPQ   CX, $4
	JB     rest
	MOVL   (SI), DX
	CRC32L DX, AX
	MOVL   DX, (DI)
	ADDQ   $4, SI
	ADDQ   $4, DI
	SUBQ   $4, CX

rest:
	// One to three bytes are gathered into a word, whose other bytes are the padding.
	TESTQ CX, CX
	JZ    done
	XORL  DX, DX

gather:
	MOVBLZX -1(SI)(CX*1), BX
	SHLL    $8, DX
	ORL     BX, DX
	DECQ    CX
	JNZ     gather
	CRC32L  DX, AX
	MOVL    DX, (DI)
	ADDQ    $4, DI

done:
	NOTL AX
	MOVL $0, (DI) // the next frame's word
	MOVQ R10, 8(R8)
	MOVL AX, 4(R8)
	MOVL R9, (R8) // last: x86 shows stores in their order
	RET
