#include <iostream>

#include <gmock/gmock.h>

/// Runs the tests, and fails if a filter left none to run: otherwise renaming a test would silently drop a CI check.
int main(int count, char** arguments) {
  testing::InitGoogleMock(&count, arguments);
  const int status = RUN_ALL_TESTS();
  if (testing::UnitTest::GetInstance()->test_to_run_count() > 0) return status;
  std::cerr << "The filter matches no test.\n";
  return 1;
}
