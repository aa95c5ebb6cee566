//go:build !portable

#include "go_asm.h"
#include "textflag.h"

// SUM adds the CX bytes at SI, a multiple of 4, to the CRC in AX.
#define SUM \
	CMPQ   CX, $32    \
	JB     by8        \
by32:                 \
	CRC32Q 0(SI), AX  \
	CRC32Q 8(SI), AX  \
	CRC32Q 16(SI), AX \
	CRC32Q 24(SI), AX \
	ADDQ   $32, SI    \
	SUBQ   $32, CX    \
	CMPQ   CX, $32    \
	JAE    by32       \
by8:                  \
	TESTQ  $16, CX    \
	JZ     last8      \
	CRC32Q 0(SI), AX  \
	CRC32Q 8(SI), AX  \
	ADDQ   $16, SI    \
last8:                \
	TESTQ  $8, CX     \
	JZ     last4      \
	CRC32Q (SI), AX   \
	ADDQ   $8, SI     \
last4:                \
	TESTQ  $4, CX     \
	JZ     summed     \
	CRC32L (SI), AX   \
summed:

// func sumShort(seed uint32, b []byte) uint32
TEXT ·sumShort(SB), NOSPLIT, $0-36
	MOVL seed+0(FP), AX
	MOVQ b_base+8(FP), SI
	MOVQ b_len+16(FP), CX
	NOTL AX
	SUM
	NOTL AX
	MOVL AX, ret+32(FP)
	RET

// func take(r *Run, at *Place, msg *Message) bool
TEXT ·take(SB), NOSPLIT, $0-25
	MOVQ r+0(FP), R8
	MOVQ at+8(FP), R9
	MOVQ Run_Next(R8), R10
	CMPQ R10, Place_Index(R9)
	JB   batch

	MOVQ Place_Offset(R9), R11
	MOVQ (Run_Mem+8)(R8), BX
	SUBQ R11, BX             // the bytes left
	CMPQ BX, $const_FrameHeaderSize
	JLT  no
	MOVQ Run_Mem(R8), DI
	ADDQ R11, DI
	MOVL (DI), AX            // first: x86 keeps loads in their order
	MOVL AX, DX
	XORL $const_messageWord, DX // the length, if it is a message
	CMPQ DX, ·shortLimit(SB)
	JAE  no
	LEAQ (const_FrameHeaderSize+3)(DX), R12
	ANDQ $~3, R12            // the frame's size
	CMPQ R12, BX
	JGT  no
	PREFETCHT0 2048(DI)
	PREFETCHT0 2112(DI)
	XORL R11, AX
	XORL Run_Salt(R8), AX
	NOTL AX
	LEAQ const_summedFrom(DI), SI
	LEAQ -const_summedFrom(R12), CX
	SUM
	NOTL AX
	CMPL AX, 4(DI)
	JNE  no
	CMPL R10, 8(DI)
	JNE  no
	MOVL 12(DI), AX
	MOVL AX, Place_Millis(R9)
	ADDQ R12, R11
	MOVQ R11, Place_Offset(R9)
	LEAQ 1(R10), BX
	MOVQ BX, Place_Index(R9)
	ADDQ $const_FrameHeaderSize, DI
	JMP  give

batch:
	MOVQ (Run_Batch+8)(R8), BX
	SUBQ $const_PrefixSize, BX
	JLT  no
	MOVQ Run_Batch(R8), DI
	MOVL (DI), DX
	SUBQ DX, BX
	JLT  no
	ADDQ $const_PrefixSize, DI
	LEAQ (DI)(DX*1), SI
	MOVQ SI, Run_Batch(R8)
	MOVQ BX, (Run_Batch+8)(R8)
	MOVQ BX, (Run_Batch+16)(R8)
	MOVL Place_Millis(R9), AX

give:
	// Go copies a Message 16 bytes at a time, and such a load stalls unless one store wrote all of them.
	MOVQ       msg+16(FP), SI
	ADDQ       Run_BaseMillis(R8), AX
	MOVQ       R10, X0
	MOVQ       DI, X1
	PUNPCKLQDQ X1, X0
	MOVOU      X0, 0(SI)
	MOVQ       DX, X0
	PUNPCKLQDQ X0, X0
	MOVOU      X0, 16(SI)
	MOVQ       Run_Epoch(R8), X0
	MOVQ       AX, X1
	PUNPCKLQDQ X1, X0
	MOVOU      X0, 32(SI)
	INCQ       R10
	MOVQ       R10, Run_Next(R8)
	MOVB       $1, ret+24(FP)
	RET

no:
	JMP ·takeLong(SB)

// func publishMessage(mem []byte, salt uint64, p *Place, msg []byte)
// It copies and checksums in one pass.
TEXT ·publishMessage(SB), NOSPLIT, $0-64
	MOVQ p+32(FP), BX
	MOVQ msg_len+48(FP), CX
	MOVQ Place_Offset(BX), AX
	CMPQ CX, ·shortLimit(SB)
	JAE  long
	LEAQ (const_FrameHeaderSize+8)(AX)(CX*1), DX // past the padding and the next word
	CMPQ DX, mem_len+8(FP)
	JA   long
	MOVQ mem_base+0(FP), R8
	ADDQ AX, R8
	MOVQ msg_base+40(FP), SI
	MOVQ salt+24(FP), DX
	XORL DX, AX
	MOVL Place_Index(BX), DX
	MOVL Place_Millis(BX), R10
	SHLQ $32, R10
	ORQ  DX, R10

	// The next append's lock waits for these stores, so have their lines at hand.
	PREFETCHT0 1024(R8)
	PREFETCHT0 1088(R8)

	LEAL   const_messageWord(CX), R9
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

long:
	JMP ·publishLong(SB)
