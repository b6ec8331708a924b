// ThreadSanitizer's settings, which it looks up by these names.

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" {

/// A message orders the accesses to the arena around it. By default that is not seen for a socket
/// that was itself sent in a message.
[[gnu::visibility("default")]] const char* __tsan_default_options() { return "io_sync=2"; }

/// Arrow and libstdc++ are not instrumented, so their atomics are not seen: the guards of statics,
/// and the counts of an exception or an Arrow object that threads share. What Arrow frees by a tail
/// call even seems to be freed by whoever dropped its owner. Arrow also unlocks a mutex as it is
/// unloaded.
///
/// So a true race is missed if one side is within the destructor of a pointer to an Arrow object.
/// Races on such a pointer's assignment, and on a buffer's bytes, are still reported.
[[gnu::visibility("default")]] const char* __tsan_default_suppressions() {
  return "called_from_lib:libarrow.so\n"
         "called_from_lib:libparquet.so\n"
         "race:exception_ptr::_M_release\n"
         "race:^std::__shared_ptr<arrow::*>::~__shared_ptr\n"
         "mutex:_dl_call_fini\n"
         "mutex:_dl_fini\n";
}
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
