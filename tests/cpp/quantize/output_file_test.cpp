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

enum class End : std::uint8_t { killed, finished, untraceable };

/// Runs `work` in a child, and kills it as it enters system call number `moment`. Files change only in system
/// calls, so these are all the moments there are.
End kill_at(int moment, const std::function<void()>& work) {
  const pid_t child = fork();
  if (child == 0) {
    if (ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) != 0) _exit(1);
    raise(SIGSTOP);
    work();
    _exit(0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  if (!WIFSTOPPED(status)) return End::untraceable;
  for (int stop = 0; stop <= 2 * moment; ++stop) {  // It stops on the way in and on the way out.
    ptrace(PTRACE_SYSCALL, child, nullptr, nullptr);
    waitpid(child, &status, 0);
    if (!WIFSTOPPED(status)) return End::finished;
  }
  kill(child, SIGKILL);
  waitpid(child, &status, 0);
  return End::killed;
}

class KilledWhileWriting : public testing::TestWithParam<std::tuple<bool, bool>> {};

TEST_P(KilledWhileWriting, LeavesTheEarlierModelOrTheNewOne) {
  const auto [earlier_external, external] = GetParam();
  const graph::Model earlier = model_of('a');
  const graph::Model later = model_of('b');
  std::string found;
  for (int moment = 0;; ++moment) {
    SCOPED_TRACE(moment);
    const ScratchFolder folder;
    const fs::path path = folder.path() / "out.onnx";
    earlier.save(path, earlier_external);
    const End end = kill_at(moment, [&] { write(later, path, external); });
    if (end == End::untraceable) GTEST_SKIP() << "this system does not let a process trace its child";
    found += letter_at(path);
    if (end == End::killed) continue;

    std::set<fs::path> expected{path};
    if (earlier_external || external) expected.insert(graph::external_data_path(path));
    EXPECT_EQ(std::set<fs::path>(fs::directory_iterator(folder.path()), {}), expected);
    break;
  }
  EXPECT_TRUE(found.starts_with("aaaaa") && found.ends_with("bbb") && std::ranges::is_sorted(found)) << found;
}

INSTANTIATE_TEST_SUITE_P(WithAndWithoutExternalData, KilledWhileWriting,
                         testing::Combine(testing::Bool(), testing::Bool()));

}  // namespace
}  // namespace bitgauge::pipeline
