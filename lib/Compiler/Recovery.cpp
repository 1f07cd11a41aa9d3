#include "tegula/Compiler/Recovery.h"

#include "llvm/Support/CrashRecoveryContext.h"

#include <csignal>
#include <cstring>
#include <mutex>
#include <pthread.h>
#include <vector>

using namespace llvm;

static thread_local std::string fatalError;

static void leaveWork(void * /*data*/, const char *reason, bool /*wantsDiagnostics*/) {
  fatalError = reason;
  if (CrashRecoveryContext *context = CrashRecoveryContext::GetCurrent())
    context->HandleExit(1);
  errs() << "LLVM ERROR: " << reason << "\n";
}

/// Signal handlers belong to the whole process, so ours stay only while some thread is at work.
static void countWorkers(int change) {
  static std::mutex mutex;
  static int activeCount = 0;
  std::scoped_lock lock(mutex);
  if (activeCount == 0) {
    CrashRecoveryContext::Enable();
    // After a stack overflow, the handler can run only on the alternate stack.
    struct sigaction action = {};
    sigaction(SIGSEGV, nullptr, &action);
    action.sa_flags |= SA_ONSTACK;
    sigaction(SIGSEGV, &action, nullptr);
    install_fatal_error_handler(leaveWork);
  }
  activeCount += change;
  if (activeCount == 0) {
    remove_fatal_error_handler();
    CrashRecoveryContext::Disable();
  }
}

Error tegula::runSafely(function_ref<void()> work) {
  fatalError.clear();
  std::vector<char> handlerStack(64 << 10);
  stack_t alternate = {.ss_sp = handlerStack.data(), .ss_size = handlerStack.size()}, previous = {};
  sigaltstack(&alternate, &previous);
  countWorkers(1);
  bool hasFinished = CrashRecoveryContext().RunSafely(work);
  countWorkers(-1);
  sigaltstack(&previous, nullptr);
  if (hasFinished)
    return Error::success();
  return createStringError(fatalError.empty() ? "the compiler crashed" : fatalError);
}

Error tegula::runOnLargeStack(size_t operationCount, function_ref<void()> work) {
  constexpr size_t baseBytes = 64 << 20, bytesPerOperation = 8 << 10;
  size_t stackBytes = baseBytes + operationCount * bytesPerOperation;
  auto start = [](void *callable) -> void * {
    (*static_cast<function_ref<void()> *>(callable))();
    return nullptr;
  };
  // llvm::thread takes at most 4 GiB, and ends the process if the stack cannot be mapped.
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stackBytes);
  pthread_t thread = {};
  int status = pthread_create(&thread, &attributes, start, &work);
  pthread_attr_destroy(&attributes);
  if (status)
    return createStringError("cannot start the compiler's thread with a stack of %zu MiB: %s",
                             stackBytes >> 20, std::strerror(status));
  pthread_join(thread, nullptr);
  return Error::success();
}
