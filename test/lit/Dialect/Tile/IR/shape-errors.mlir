// RUN: tegula-opt %s --split-input-file --verify-diagnostics

func.func @no_axes(%x: f32) {
  // expected-error @below {{tile of}}
  %0 = tile.splat %x : tensor<f32>
  return
}

// -----

func.func @empty() {
  // expected-error @below {{tile of}}
  %0 = tile.iota : tensor<0xi32>
  return
}

// -----

func.func @dynamic() {
  // expected-error @below {{tile of}}
  %0 = tile.iota : tensor<?xi32>
  return
}

// -----

func.func @huge(%x: f32) {
  // expected-error @below {{tile of}}
  %0 = tile.splat %x : tensor<4294967296x4294967296xf32>
  return
}

// -----

func.func @iota_rank() {
  // expected-error @below {{result must have shape [8]}}
  %0 = tile.iota : tensor<2x4xi32>
  return
}

// -----

func.func @unsplat(%x: tensor<4x8xf32>) {
  // expected-error @below {{source must have one element}}
  %0 = tile.unsplat %x : tensor<4x8xf32>
  return
}

// -----

func.func @broadcast_rank(%x: tensor<4x8xf32>) {
  // expected-error @below {{ranks differ}}
  %0 = tile.broadcast %x : tensor<4x8xf32> -> tensor<2x4x8xf32>
  return
}

// -----

func.func @broadcast_size(%x: tensor<4x8xf32>) {
  // expected-error @below {{cannot broadcast an axis of size 4 to 8}}
  %0 = tile.broadcast %x : tensor<4x8xf32> -> tensor<8x8xf32>
  return
}

// -----

func.func @expand_axis(%x: tensor<4x8xf32>) {
  // expected-error @below {{axis -1 is outside rank 3}}
  %0 = tile.expand_dims %x axis -1 : tensor<4x8xf32> -> tensor<4x8x1xf32>
  return
}

// -----

func.func @expand_shape(%x: tensor<4x8xf32>) {
  // expected-error @below {{result must have shape [4, 1, 8]}}
  %0 = tile.expand_dims %x axis 1 : tensor<4x8xf32> -> tensor<4x8x1xf32>
  return
}

// -----

func.func @reshape(%x: tensor<4x8xf32>) {
  // expected-error @below {{must keep the number of elements}}
  %0 = tile.reshape %x : tensor<4x8xf32> -> tensor<33xf32>
  return
}

// -----

func.func @transpose_order(%x: tensor<4x8xf32>) {
  // expected-error @below {{order must name each axis once}}
  %0 = tile.transpose %x [1, 1] : tensor<4x8xf32> -> tensor<8x8xf32>
  return
}

// -----

func.func @transpose_shape(%x: tensor<4x8xf32>) {
  // expected-error @below {{result must have shape [8, 4]}}
  %0 = tile.transpose %x [1, 0] : tensor<4x8xf32> -> tensor<4x8xf32>
  return
}

// -----

func.func @slice_end(%x: tensor<4x8xf32>) {
  // expected-error @below {{reaches outside its source}}
  %0 = tile.slice %x axis 1 from 6 : tensor<4x8xf32> -> tensor<4x3xf32>
  return
}

// -----

func.func @slice_start(%x: tensor<4x8xf32>) {
  // expected-error @below {{reaches outside its source}}
  %0 = tile.slice %x axis 1 from -1 : tensor<4x8xf32> -> tensor<4x3xf32>
  return
}

// -----

func.func @slice_shape(%x: tensor<4x8xf32>) {
  // expected-error @below {{result must have shape [4, 3]}}
  %0 = tile.slice %x axis 1 from 0 : tensor<4x8xf32> -> tensor<2x3xf32>
  return
}

// -----

func.func @concat_operands(%x: tensor<4x8xf32>, %y: tensor<4x2xf32>) {
  // expected-error @below {{rhs must have shape [4, 8]}}
  %0 = tile.concat %x, %y axis 0 : tensor<4x8xf32>, tensor<4x2xf32> -> tensor<8x8xf32>
  return
}

// -----

func.func @concat_result(%x: tensor<4x8xf32>) {
  // expected-error @below {{result must have shape [4, 16]}}
  %0 = tile.concat %x, %x axis 1 : tensor<4x8xf32>, tensor<4x8xf32> -> tensor<8x8xf32>
  return
}

// -----

func.func @gather(%x: tensor<4x8xf32>, %i: tensor<2x2xi32>) {
  // expected-error @below {{indices must have shape [2, 8]}}
  %0 = tile.gather %x[%i] axis 0 : (tensor<4x8xf32>, tensor<2x2xi32>) -> tensor<2x2xf32>
  return
}
