/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A ROM that enters long mode, and then calls the code that machine.py names
 * in the mailbox. machine.py defines the addresses, and makes the page tables.
 */

#define ROM 0xf0000

        .code16
start:  cli
        lgdtl   %cs:gdtr - start
        mov     $0x620, %eax            /* PAE and SSE */
        mov     %eax, %cr4
        mov     $PAGE_TABLES, %eax
        mov     %eax, %cr3
        mov     $0xc0000080, %ecx       /* EFER.LME */
        mov     $0x100, %eax
        xor     %edx, %edx
        wrmsr
        mov     $0x80000013, %eax       /* PG, ET, MP and PE */
        mov     %eax, %cr0
        ljmpl   $8, $ROM + 1f - start

        .code64
1:      mov     $STACK, %esp
2:      mov     ENTRY, %rbx
        test    %rbx, %rbx
        jz      2b
        call    *%rbx
        mov     %rax, RESULT
        movq    $0, ENTRY
        jmp     2b

gdt:    .quad   0, 0x00209b0000000000
gdtr:   .word   gdtr - gdt - 1
        .long   ROM + gdt - start

        .code16
        .org    0xfff0
        ljmp    $ROM >> 4, $0
        .org    0x10000
