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

// GIVE fills the Message at R13 with index R10, the DX bytes at DI, and the epoch and time in X2 and X3.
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
	MOVOU      X3, 48(R13) \
	ADDQ       $Message__size, R13 \
	INCQ       R10

// STAMP splits the time R9, which is not negative: its milliseconds go beside the epoch in X2, and the rest in X3.
// It divides by a million by multiplying, and uses AX and SI.
#define STAMP \
	MOVQ       DX, SI                  \
	MOVQ       $0x431bde82d7b634db, AX \
	MULQ       R9                      \
	SHRQ       $18, DX                 \
	MOVQ       DX, X1                  \
	MOVQ       Run_Epoch(R8), X2       \
	PUNPCKLQDQ X1, X2                  \
	IMULQ      $-1000000, DX           \
	ADDQ       R9, DX                  \
	MOVQ       DX, X3                  \
	MOVQ       SI, DX

// func takeShort(r *Run, at *Place, msgs []Message) int
// It changes r and at only at the end, so a fault leaves them as they were.
TEXT ·takeShort(SB), NOSPLIT, $0-48
	MOVQ r+0(FP), R8
	MOVQ at+8(FP), AX
	MOVQ msgs_base+16(FP), R13
	MOVQ msgs_len+24(FP), R14
	MOVQ Run_Next(R8), R10
	MOVQ Place_Time(AX), R9
	MOVQ Place_Index(AX), CX
	SUBQ R10, CX
	JHI  batch

	ADDQ R10, R14 // the index to stop at
	MOVQ Place_Offset(AX), R11
	MOVQ (Run_Mem+8)(R8), BX
	SUBQ $const_FrameHeaderSize, BX // the last offset at which a header fits
	MOVQ Run_Mem(R8), DI
	LEAQ const_FrameHeaderSize(DI)(R11*1), DI // the body
	MOVQ Run_Header(R8), R15
	MOVL Header_Salt(R15), R15
	NOTL R15
	XORL DX, DX // the length, and in R12 with its padding
	XORL R12, R12
	STAMP
	CMPQ R11, BX
	JGT  done

frame:
	MOVL       -20(DI), AX // first: x86 keeps loads in their order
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
	CRC32L     -12(DI), AX
	CRC32Q     -8(DI), AX
	MOVQ       DI, SI
	MOVQ       R12, CX
	SUM
	NOTL       AX
	CMPL       AX, -16(DI)
	JNE        framesDone
	CMPL       R10, -12(DI)
	JNE        framesDone
	CMPQ       R9, -8(DI)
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
	MOVQ R9, Place_Time(AX)
	JMP  done

resize:
	CMPL CX, $const_shortLimit
	JAE  framesDone
	MOVL CX, DX
	LEAQ 3(DX), R12
	ANDQ $~3, R12
	JMP  sized

restamp:
	MOVQ -8(DI), R9
	STAMP
	JMP  stamped
	SUM_REST

batch:
	CMPQ    CX, R14
	CMOVQCS CX, R14
	ADDQ    R10, R14
	STAMP
	MOVQ    Run_Batch(R8), SI
	MOVQ    (Run_Batch+8)(R8), BX

message:
	CMPQ BX, $4
	JLT  batchDone
	MOVL (SI), DX
	LEAQ 4(DX), CX
	CMPQ CX, BX
	JGT  batchDone
	LEAQ 4(SI), DI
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

