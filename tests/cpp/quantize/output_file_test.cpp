#include "quantize/output_file.h"

#include <gtest/gtest.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <set>

#include "graph/document.h"

namespace bitgauge::pipeline {
namespace {

namespace fs = std::filesystem;

/// The graph and the weights both carry `letter`, so a model that meets another's data shows it.
graph::Model model_of(char letter) {
  graph::Document document;
  document.proto.add_opset_import()->set_version(17);
  document.proto.mutable_graph()->set_name(std::string(1, letter));
  onnx::TensorProto& weight = *document.proto.mutable_graph()->add_initializer();
  weight.set_data_type(onnx::TensorProto::UINT8);
  weight.add_dims(20'000);
  document.set_bytes(weight, std::string(20'000, letter));
  return graph::Model(std::move(document));
}

void write(const graph::Model& model, const fs::path& path, bool external_data) {
  OutputFile output(path, {}, external_data);
  output.stage(model);
  output.commit();
}

char letter_at(const fs::path& path) {
  const graph::Model model = graph::Model::load(path);
  const onnx::GraphProto& graph = model.document().proto.graph();
  const char letter = graph.name().at(0);
  EXPECT_TRUE(model.document().bytes_of(graph.initializer(0)) == std::string(20'000, letter));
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
  model_of('a').save(path, earlier_external);
  const graph::Model later = model_of('b');
  std::string found;
  const auto look = [&] {
    SCOPED_TRACE(found.size());
    found += letter_at(path);
  };
  if (!look_at_every_moment([&] { write(later, path, external); }, look))
    GTEST_SKIP() << "this system does not let a process trace its child";
  EXPECT_TRUE(found.starts_with("aaaaa") && found.ends_with("bbb") && std::ranges::is_sorted(found)) << found;

  std::set<fs::path> expected{path};
  if (earlier_external || external) expected.insert(graph::external_data_path(path));
  EXPECT_EQ(std::set<fs::path>(fs::directory_iterator(folder.path()), {}), expected);
}

INSTANTIATE_TEST_SUITE_P(WithAndWithoutExternalData, KilledWhileWriting,
                         testing::Combine(testing::Bool(), testing::Bool()));

}  // namespace
}  // namespace bitgauge::pipeline
