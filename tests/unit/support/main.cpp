#include <iostream>
#include <sstream>
#include <string>

#include <fnmatch.h>
#include <gtest/gtest.h>

namespace {

bool matches_a_test(const std::string& pattern) {
  const testing::UnitTest& tests = *testing::UnitTest::GetInstance();
  for (int i = 0; i < tests.total_test_suite_count(); ++i) {
    const testing::TestSuite& suite = *tests.GetTestSuite(i);
    for (int j = 0; j < suite.total_test_count(); ++j) {
      const std::string name = std::string(suite.name()) + '.' + suite.GetTestInfo(j)->name();
      if (fnmatch(pattern.c_str(), name.c_str(), 0) == 0) return true;
    }
  }
  return false;
}

}  // namespace

/// Fails if any pattern of --gtest_filter selects nothing: otherwise renaming a test would silently drop a CI check.
int main(int count, char** arguments) {
  testing::InitGoogleTest(&count, arguments);
  const std::string filter = testing::GTEST_FLAG(filter);
  std::istringstream selecting(filter.substr(0, filter.find('-')));
  for (std::string pattern; std::getline(selecting, pattern, ':');) {
    if (matches_a_test(pattern)) continue;
    std::cerr << "The filter " << pattern << " matches no test.\n";
    return 1;
  }
  return RUN_ALL_TESTS();
}
