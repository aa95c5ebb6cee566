//go:build !portable

#include "go_asm.h"
#include "textflag.h"

// SUM adds the CX bytes at SI, a multiple of 4, to the CRC in AX. The function must also hold SUM_REST,
// out of the way, since a branch that is taken costs as much as a step of the CRC.
#define SUM \
	SUBQ   $32, CX    \
	JB     rest       \
by32:                 \
	CRC32Q 0(SI), AX  \
	CRC32Q 8(SI), AX  \
	CRC32Q 16(SI), AX \
	CRC32Q 24(SI), AX \
	ADDQ   $32, SI    \
	SUBQ   $32, CX    \
	JAE    by32       \
	TESTQ  $28, CX    \
	JNZ    rest       \
summed:

#define SUM_REST \
rest:                 \
	TESTQ  $16, CX    \
	JZ     rest8      \
	CRC32Q 0(SI), AX  \
	CRC32Q 8(SI), AX  \
	ADDQ   $16, SI    \
rest8:                \
	TESTQ  $8, CX     \
	JZ     rest4      \
	CRC32Q (SI), AX   \
	ADDQ   $8, SI     \
rest4:                \
	TESTQ  $4, CX     \
	JZ     summed     \
	CRC32L (SI), AX   \
	JMP    summed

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
	SUM_REST

// GIVE fills the Message at R13 with index R10, the DX bytes at DI, and the epoch and time in X2.
// Go copies a Message 16 bytes at a time, and such a load stalls unless one store wrote all of them.
#define GIVE \
	MOVQ       R10, X0     \
	MOVQ       DI, X1      \
	PUNPCKLQDQ X1, X0      \
	MOVOU      X0, 0(R13)  \
	MOVQ       DX, X0      \
	PUNPCKLQDQ X0, X0      \
	MOVOU      X0, 16(R13) \
	MOVOU      X2, 32(R13) \
	ADDQ       $Message__size, R13 \
	INCQ       R10

// STAMP puts the time R9 beside the epoch in X2.
#define STAMP \
	MOVQ       Run_BaseMillis(R8), AX \
	ADDQ       R9, AX                 \
	MOVQ       AX, X1                 \
	MOVQ       Run_Epoch(R8), X2      \
	PUNPCKLQDQ X1, X2

// func takeShort(r *Run, at *Place, msgs []Message) int
// It changes r and at only at the end, so a fault leaves them as they were.
TEXT ·takeShort(SB), NOSPLIT, $0-48
	MOVQ r+0(FP), R8
	MOVQ at+8(FP), AX
	MOVQ msgs_base+16(FP), R13
	MOVQ msgs_len+24(FP), R14
	MOVQ Run_Next(R8), R10
	MOVL Place_Millis(AX), R9
	MOVQ Place_Index(AX), CX
	SUBQ R10, CX
	JHI  batch

	ADDQ R10, R14 // the index to stop at
	MOVQ Place_Offset(AX), R11
	MOVQ (Run_Mem+8)(R8), BX
	SUBQ $const_FrameHeaderSize, BX // the last offset at which a header fits
	MOVQ Run_Mem(R8), DI
	LEAQ const_FrameHeaderSize(DI)(R11*1), DI // the body
	MOVL Run_Salt(R8), R15
	NOTL R15
	XORL DX, DX // the length, and in R12 with its padding
	XORL R12, R12
	STAMP
	CMPQ R11, BX
	JGT  done

frame:
	MOVL       -16(DI), AX // first: x86 keeps loads in their order
	LEAL       -const_messageWord(AX), CX // the length, if it is a message
	CMPL       CX, DX // if it is the last one's, the next frame need not wait for this load
	JNE        resize

sized:
	XORL       R11, AX
	LEAQ       (R11)(R12*1), SI
	CMPQ       SI, BX
	JGT        framesDone
	PREFETCHT0 2048(DI)
	XORL       R15, AX
	CRC32Q     -8(DI), AX
	MOVQ       DI, SI
	MOVQ       R12, CX
	SUM
	NOTL       AX
	CMPL       AX, -12(DI)
	JNE        framesDone
	CMPL       R10, -8(DI)
	JNE        framesDone
	CMPL       R9, -4(DI)
	JNE        restamp

stamped:
	GIVE
	LEAQ const_FrameHeaderSize(R11)(R12*1), R11
	LEAQ const_FrameHeaderSize(DI)(R12*1), DI
	CMPQ R11, BX
	JGT  framesDone
	CMPQ R10, R14
	JNE  frame

framesDone:
	CMPQ R10, Run_Next(R8)
	JEQ  done
	MOVQ at+8(FP), AX
	MOVQ R11, Place_Offset(AX)
	MOVQ R10, Place_Index(AX)
	MOVL R9, Place_Millis(AX)
	JMP  done

resize:
	CMPL CX, $const_shortLimit
	JAE  framesDone
	MOVL CX, DX
	LEAQ 3(DX), R12
	ANDQ $~3, R12
	JMP  sized

restamp:
	MOVL -4(DI), R9
	STAMP
	JMP  stamped
	SUM_REST

batch:
	CMPQ    CX, R14
	CMOVQCS CX, R14
	ADDQ    R10, R14
	MOVQ    Run_Batch(R8), SI
	MOVQ    (Run_Batch+8)(R8), BX
	STAMP

message:
	CMPQ BX, $const_PrefixSize
	JLT  batchDone
	MOVL (SI), DX
	LEAQ const_PrefixSize(DX), CX
	CMPQ CX, BX
	JGT  batchDone
	LEAQ const_PrefixSize(SI), DI
	ADDQ CX, SI
	SUBQ CX, BX
	GIVE
	CMPQ R10, R14
	JNE  message

batchDone:
	MOVQ SI, Run_Batch(R8)
	MOVQ BX, (Run_Batch+8)(R8)
	MOVQ BX, (Run_Batch+16)(R8)

done:
	MOVQ R10, AX
	SUBQ Run_Next(R8), AX
	MOVQ R10, Run_Next(R8)
	MOVQ AX, ret+40(FP)
	RET

// func publishMessage(p *Pen, msg []byte)
// It copies and checksums in one pass.
TEXT ·publishMessage(SB), NOSPLIT, $0-32
	MOVQ p+0(FP), BX
	MOVQ msg_base+8(FP), SI
	MOVQ msg_len+16(FP), CX
	MOVQ (Pen_At+Place_Offset)(BX), AX
	CMPQ CX, $const_shortLimit
	JAE  long
	LEAQ (const_FrameHeaderSize+8)(AX)(CX*1), DX // past the padding and the next word
	CMPQ DX, (Pen_Mem+8)(BX)
	JA   long
	CMPB ·hasCRC(SB), $0
	JEQ  long
	MOVQ Pen_Mem(BX), R8
	ADDQ AX, R8
	XORL Pen_Salt(BX), AX
	MOVL (Pen_At+Place_Index)(BX), DX
	MOVL (Pen_At+Place_Millis)(BX), R10
	SHLQ $32, R10
	ORQ  DX, R10

	// The next append's lock waits for these stores, so have their lines at hand.
	PREFETCHT0 3072(R8)
	PREFETCHT0 3136(R8)

	LEAL   const_messageWord(CX), R9
	XORL   R9, AX
	NOTL   AX
	CRC32Q R10, AX
	MOVQ   R10, 8(R8)
	LEAQ   const_FrameHeaderSize(R8), DI
	SUBQ   $32, CX
	JB     rest

by32:
	// Eight bytes at a time, since a wider load stalls on a field that the caller has just set.
	MOVQ   0(SI), DX
	MOVQ   8(SI), BX
	MOVQ   16(SI), R11
	MOVQ   24(SI), R12
	CRC32Q DX, AX
	CRC32Q BX, AX
	CRC32Q R11, AX
	CRC32Q R12, AX
	MOVQ   DX, 0(DI)
	MOVQ   BX, 8(DI)
	MOVQ   R11, 16(DI)
	MOVQ   R12, 24(DI)
	ADDQ   $32, SI
	ADDQ   $32, DI
	SUBQ   $32, CX
	JAE    by32
	TESTQ  $31, CX
	JNZ    rest

done:
	NOTL AX
	MOVL $0, (DI) // the next frame's word
	MOVL AX, 4(R8)
	MOVL R9, (R8) // last: x86 shows stores in their order
	RET

long:
	JMP ·publishLong(SB)

rest:
	ANDQ $31, CX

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
	JB     by1
	MOVL   (SI), DX
	CRC32L DX, AX
	MOVL   DX, (DI)
	ADDQ   $4, SI
	ADDQ   $4, DI
	SUBQ   $4, CX

by1:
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
	JMP     done
