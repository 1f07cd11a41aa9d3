// The values that flow into one basic block along several edges.
#ifndef TEGULA_LIB_CONVERSION_JOIN_H
#define TEGULA_LIB_CONVERSION_JOIN_H

#include "tegula/PTX/Builder.h"

namespace tegula::emit {

struct Join {
  Join(llvm::BasicBlock *block) : block(block) {}

  /// Records the values that the builder's current block sends.
  void add(llvm::IRBuilderBase &from, llvm::ArrayRef<ptx::Reg> incoming) {
    for (auto [index, value] : llvm::enumerate(incoming)) {
      if (index == phis.size())
        phis.push_back(llvm::PHINode::Create(value->getType(), 2, "", block));
      llvm::cast<llvm::PHINode>(phis[index])->addIncoming(value, from.GetInsertBlock());
    }
  }
  void jump(llvm::IRBuilderBase &from, llvm::ArrayRef<ptx::Reg> incoming) {
    add(from, incoming);
    from.CreateBr(block);
  }
  /// Continues in the block, which follows all that has been emitted.
  void enter(llvm::IRBuilderBase &builder) const {
    block->moveAfter(&block->getParent()->back());
    builder.SetInsertPoint(block);
  }

  llvm::BasicBlock *block;
  ptx::Regs phis;
};

} // namespace tegula::emit

#endif // TEGULA_LIB_CONVERSION_JOIN_H
