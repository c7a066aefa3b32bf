# SPDX-License-Identifier: GPL-2.0-or-later
"""Packed arithmetic gives what the scalar instructions do, lane by lane."""

import random
import struct
from pathlib import Path

from .machine import FREE, MIB, MachineTest

_SEED = 25
_CASES = 3000
_RESULTS = FREE + MIB
_AVX = """
    mov %cr4, %rax; or $0x40000, %eax; mov %rax, %cr4
    xor %ecx, %ecx; xor %edx, %edx; mov $7, %eax; xsetbv;"""
# "Inexact" is set: as usual, and then with DAZ, FZ and rounding down.
_MXCSRS = [0x1fa0] * 5 + [0x1fe0, 0x9fa0, 0x3fa0, 0x1f80]
_NAMES = ["vadd", "vsub", "vmul", "vfmadd231", "vfmsub231", "vfnmadd231",
          "vfnmsub231"]


def _number(chance, size, odd):
    """Return the bits of one near 1 or, if it is odd, of one near an edge."""
    bits = {4: 23, 8: 52}[size]
    top = (1 << 8 * size - 1 - bits) - 1
    exponent = (chance.choice([0, 0, 1, 2, top // 4, top // 4 + 1,
                               top * 3 // 4, top - 1, top]) if odd
                else top // 2 + chance.randrange(2))
    fraction = chance.choice([0, 0, 1, (1 << bits) - 1,
                              chance.getrandbits(bits)])
    return (chance.getrandbits(1) * (top + 1) + exponent << bits
            | fraction).to_bytes(size, "little")


def _case(chance, size):
    """Three vectors and an MXCSR. The odd numbers share a lane."""
    odd = chance.randrange(32 // size)
    return b"".join(
        _number(chance, size, lane == odd and chance.random() < 0.6)
        for _ in range(3) for lane in range(32 // size)
    ) + struct.pack("<I28x", chance.choice(_MXCSRS))


class Packed(MachineTest):
    def results(self, instruction, move, register, offsets):
        self.machine.ram[_RESULTS:_RESULTS + 64 * _CASES] = bytes(64 * _CASES)
        steps = "".join(f"""
            {move} {at}(%rsi), %{register}0
            {move} {at + 32}(%rsi), %{register}1
            {instruction} {at + 64}(%rsi), %{register}1, %{register}0
            {move} %{register}0, {at}(%rdi)""" for at in offsets)
        self.machine.run(f"""
            {_AVX} mov ${FREE}, %esi; mov ${_RESULTS}, %edi
            mov ${_CASES}, %ecx
        1:  ldmxcsr 96(%rsi); {steps}; stmxcsr 32(%rdi)
            sub $-128, %rsi; add $64, %rdi; dec %ecx; jnz 1b""")
        return [self.machine.ram[at:at + 64].hex()
                for at in range(_RESULTS, _RESULTS + 64 * _CASES, 64)]

    def test_results_and_flags_are_the_scalar_ones(self):
        self.machine.launch()
        chance = random.Random(_SEED)
        for kind, size in ("s", 4), ("d", 8):
            cases = b"".join(_case(chance, size) for _ in range(_CASES))
            self.machine.ram[FREE:FREE + len(cases)] = cases
            for name in _NAMES:
                scalar = self.results(f"{name}s{kind}", f"vmovs{kind}", "xmm",
                                      range(0, 32, size))
                for register, offsets in ("xmm", [0, 16]), ("ymm", [0]):
                    packed = self.results(f"{name}p{kind}", "vmovups",
                                          register, offsets)
                    for case, both in enumerate(zip(packed, scalar)):
                        self.assertEqual(*both, f"seed {_SEED}, case {case}: "
                                         f"{name}p{kind} {register}")

    def test_ordinary_numbers_use_the_host(self):
        if " fma " not in Path("/proc/cpuinfo").read_text():
            self.skipTest("the host has no FMA")
        log = self.machine.folder / "trace"
        self.machine.launch("-d", "trace:x86_host_vector", "-D", log).run(f"""
            {_AVX} push ${_MXCSRS[0]}; ldmxcsr (%rsp); pop %rax
            vfmadd231ps %ymm0, %ymm1, %ymm2""")
        self.assertIn("floats of 32 bits, 32 bytes", log.read_text())
