// RUN: tegula-opt %s --split-input-file --tgpu-strength-reduce --canonicalize | FileCheck %s

// 0x6400 is 1024 in fp16, whose last place is worth one. Twelve bits do not fit below it.
// CHECK-LABEL: func.func @fields
// CHECK-DAG:     %[[ONE:.*]] = arith.constant dense<25600> : tensor<64xi16>
// CHECK-DAG:     %[[BIAS:.*]] = arith.constant dense<1.032000e+03>
// CHECK:         arith.ori %{{.*}}, %[[ONE]]
// CHECK:         %[[NIBBLES:.*]] = arith.subf %{{.*}}, %[[BIAS]]
// CHECK:         %[[WIDE:.*]] = arith.sitofp
// CHECK:         arith.addf %[[NIBBLES]], %[[WIDE]]
func.func @fields() {
  %words = tile.iota : tensor<64xi32>
  %four_bits = arith.constant dense<15> : tensor<64xi32>
  %twelve_bits = arith.constant dense<4095> : tensor<64xi32>
  %zero_point = arith.constant dense<8> : tensor<64xi32>
  %narrow = arith.andi %words, %four_bits : tensor<64xi32>
  %centred = arith.subi %narrow, %zero_point : tensor<64xi32>
  %nibbles = arith.sitofp %centred : tensor<64xi32> to tensor<64xf16>
  %field = arith.andi %words, %twelve_bits : tensor<64xi32>
  %wide = arith.sitofp %field : tensor<64xi32> to tensor<64xf16>
  %sum = arith.addf %nibbles, %wide : tensor<64xf16>
  tile.print "" %sum : tensor<64xf16> {isSigned = array<i1: true>}
  return
}
