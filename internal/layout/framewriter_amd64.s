//go:build !portable

#include "go_asm.h"
#include "textflag.h"

// func publishMessage(w *FrameWriter, msg []byte)
// It copies and checksums in one pass.
TEXT ·publishMessage(SB), NOSPLIT, $0-32
	MOVQ w+0(FP), BX
	MOVQ msg_base+8(FP), SI
	MOVQ msg_len+16(FP), CX
	MOVQ (FrameWriter_At+Place_Offset)(BX), AX
	CMPQ CX, $const_shortLimit
	JAE  long
	LEAQ (const_FrameHeaderSize+8)(AX)(CX*1), DX // past the padding and the next word
	CMPQ DX, (FrameWriter_Mem+8)(BX)
	JA   long
	CMPB ·hasCRC(SB), $0
	JEQ  long
	MOVQ FrameWriter_Mem(BX), R8
	ADDQ AX, R8
	XORL FrameWriter_Salt(BX), AX
	MOVL (FrameWriter_At+Place_Index)(BX), DX
	MOVQ (FrameWriter_At+Place_Time)(BX), R10

	// The next append's lock waits for these stores, so have their lines at hand.
	PREFETCHT0 3072(R8)
	PREFETCHT0 3136(R8)

	LEAL   const_messageWord(CX), R9
	XORL   R9, AX
	NOTL   AX
	CRC32L DX, AX
	CRC32Q R10, AX
	MOVL   DX, 8(R8)
	MOVQ   R10, 12(R8)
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
