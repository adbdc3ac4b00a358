#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string_view>

#include "bitgauge/summary.h"
#include "core/scratch_folder.h"
#include "ir/model.h"

namespace bitgauge::pipeline {

/// Some file systems report a full disk only here. `shown` is what the error calls the file.
void flush_to_disk(const std::filesystem::path& file, const std::filesystem::path& shown);
/// The move is on the disk when this returns, so after a power cut no later move has overtaken it.
void move_into_place(const std::filesystem::path& from, const std::filesystem::path& to);

/// A file that appears whole or not at all. It is written in a hidden folder beside its place, where it can
/// be tried, and then moved. If the process is killed, the place holds the earlier file or the new one.
class OutputFile {
 public:
  /// Fails at once if `path` cannot be written, or if writing it would replace one of `inputs`.
  OutputFile(const std::filesystem::path& path, std::span<const std::filesystem::path> inputs,
             bool external_data = false);

  /// Returns where the model is for now. It replaces what was staged before.
  std::filesystem::path stage(const ir::Model& model);
  void stage(std::string_view bytes);
  /// Of what is staged.
  std::uintmax_t bytes() const;
  FileSummary commit();

 private:
  void make_scratch();
  /// Returns the stand-in's data file.
  std::filesystem::path install_stand_in() const;

  std::filesystem::path given_;
  std::filesystem::path place_;
  bool external_data_;
  std::optional<ScratchFolder> scratch_;  // Made late, so that a run which is killed leaves nothing behind.
  std::filesystem::path staged_;
};

}  // namespace bitgauge::pipeline
