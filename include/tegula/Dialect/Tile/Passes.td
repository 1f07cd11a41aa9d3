include "mlir/Pass/PassBase.td"

def TileCombine : Pass<"tile-combine", "::mlir::func::FuncOp"> {
  let summary = "Combines adjacent ops into forms that map to one instruction";
  let description = [{
    - `x + dot(a, b, 0)` becomes `dot(a, b, x)`, except for FP8 operands, whose tensor cores sum
      with fewer bits than the addition does.
    - `offset(offset(p, i), j)` becomes `offset(p, i + j)` where that sum cannot wrap.
    - `(x + step * n) + step` becomes `x + step * (n + 1)`, for `i64` scalars.
    - `select(m, load(p if m), x)` becomes `load(p if m else x)`.
    - An elementwise op on splats is computed once, on the scalars.

    No value changes its type, so the pass also applies to GPU IR.
  }];
  let dependentDialects = ["::tegula::tile::TileDialect"];
}

def TileWidenAddresses : Pass<"tile-widen-addresses", "::mlir::func::FuncOp"> {
  let summary = "Computes addresses and their bounds in 64 bits";
  let description = [{
    Applies the rule for index width in the language guide. The signed `i32` arithmetic that leads
    to a pointer's offset or to a comparison with one becomes `i64`, through shape ops, selections,
    branches and loops. Hashes stay `i32`, and every other use gets the low 32 bits. Sums that are
    added into an offset are marked `nsw`.

    Assumes that calls are inlined and that common subexpressions are merged. It must run before
    any folding, which would wrap `i * 524288 * 4096` irreversibly.
  }];
  let dependentDialects = ["::tegula::tile::TileDialect"];
}
