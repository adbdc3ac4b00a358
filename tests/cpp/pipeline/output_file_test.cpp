#include "pipeline/output_file.h"

#include <gtest/gtest.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <set>

#include "ir/files.h"

namespace bitgauge::pipeline {
namespace {

namespace fs = std::filesystem;

/// The graph and the weights both carry `letter`, so a model that meets another's data shows it.
ir::Model model_of(char letter) {
  ir::Model model;
  model.header.opsets[""] = 17;
  model.main().name = letter;
  const std::string bytes(20'000, letter);
  const auto weight = ir::Constant::of(TensorView(bytes.data(), DType::uint8, {std::ssize(bytes)}));
  model.add_output(model.main(), model.add_constant("weight", weight));
  return model;
}

void write(const ir::Model& model, const fs::path& path, bool external_data) {
  OutputFile output(path, {}, external_data);
  output.stage(model);
  output.commit();
}

char letter_at(const fs::path& path) {
  const ir::Model model = ir::load(path);
  const char letter = model.main().name.at(0);
  EXPECT_TRUE(model.find("weight")->constant.value_or(ir::Constant{}).integers() ==
              std::vector<std::int64_t>(20'000, letter));
  return letter;
}

/// Runs `work` in a child, and calls `look` whenever that stands before or after a system call. Files change
/// only in those, and a killed process does nothing more, so `look` sees all that a kill can leave. It is one
/// run, because two differ in their calls. False if this system does not let a process trace its child.
bool look_at_every_moment(const std::function<void()>& work, const std::function<void()>& look) {
  const pid_t child = fork();
  if (child == 0) {
    if (ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) != 0) _exit(1);
    raise(SIGSTOP);
    try {
      work();
    } catch (...) {
      _exit(2);
    }
    _exit(0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  if (!WIFSTOPPED(status)) return false;
  do {
    EXPECT_NO_THROW(look());
    ptrace(PTRACE_SYSCALL, child, nullptr, nullptr);
    waitpid(child, &status, 0);
  } while (WIFSTOPPED(status) && WSTOPSIG(status) == SIGTRAP);
  if (WIFSTOPPED(status)) {
    kill(child, SIGKILL);
    waitpid(child, nullptr, 0);
  }
  EXPECT_EQ(status, 0) << "the child failed";
  return true;
}

class KilledWhileWriting : public testing::TestWithParam<std::tuple<bool, bool>> {};

TEST_P(KilledWhileWriting, LeavesTheEarlierModelOrTheNewOne) {
  const auto [earlier_external, external] = GetParam();
  const ScratchFolder folder;
  const fs::path path = folder.path() / "out.onnx";
  save(model_of('a'), path, earlier_external);
  const ir::Model later = model_of('b');
  std::string found;
  const auto look = [&] {
    SCOPED_TRACE(found.size());
    found += letter_at(path);
  };
  if (!look_at_every_moment([&] { write(later, path, external); }, look))
    GTEST_SKIP() << "this system does not let a process trace its child";
  EXPECT_TRUE(found.starts_with("aaaaa") && found.ends_with("bbb") && std::ranges::is_sorted(found)) << found;

  std::set<fs::path> expected{path};
  if (earlier_external || external) expected.insert(ir::external_data_path(path));
  EXPECT_EQ(std::set<fs::path>(fs::directory_iterator(folder.path()), {}), expected);
}

INSTANTIATE_TEST_SUITE_P(WithAndWithoutExternalData, KilledWhileWriting,
                         testing::Combine(testing::Bool(), testing::Bool()));

}  // namespace
}  // namespace bitgauge::pipeline
