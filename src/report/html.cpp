#include "report/html.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/fail.h"
#include "report/html/embedded.h"
#include "report/report.h"
#include "report/verdict_words.h"

namespace bitgauge::report {
namespace {

using Json = nlohmann::ordered_json;

Json describe(std::optional<double> value) { return value ? Json(*value) : Json(); }

Json describe(std::optional<Milliseconds> time) { return time ? Json(time->count()) : Json(); }

Json describe(const Distribution& distribution) {
  Json bins = Json::array();
  // A bin that holds part of one outlier must still show.
  for (const double count : distribution.bins)
    bins.push_back(count > 0 ? std::max(1LL, std::llround(count)) : 0);
  return {{"values", distribution.values}, {"zeros", distribution.zeros},     {"min", distribution.min},
          {"max", distribution.max},       {"clipped", distribution.clipped}, {"from", distribution.from},
          {"to", distribution.to},         {"bins", std::move(bins)}};
}

Json describe(const TensorFinding& tensor) {
  return {{"name", printable(tensor.name)},
          {"low", tensor.range.min},
          {"high", tensor.range.max},
          {"scale", tensor.scale},
          {"seen", tensor.distribution ? describe(*tensor.distribution) : Json()}};
}

Json describe(const LayerFinding& layer) {
  return {{"name", printable(layer.name)},
          {"op_type", printable(layer.op_type)},
          {"output", printable(layer.output)},
          {"so_far_db", describe(layer.so_far)},
          {"alone_db", describe(layer.alone)}};
}

Json describe(const BlockSummary::Layer& layer) {
  return {{"name", printable(layer.name)},
          {"op_type", printable(layer.op_type)},
          {"bits", layer.bits},
          {"block", layer.block},
          {"weights", layer.weights},
          {"alone_db", describe(layer.sqnr)}};
}

Json describe(const TimeFinding& time) {
  return {{"name", printable(time.name)},
          {"op_type", printable(time.op_type)},
          {"kernels", printable(time.kernels)},
          {"float_ms", describe(time.before)},
          {"int8_ms", describe(time.after)}};
}

Json describe(const FloatNode& node) {
  return {{"name", printable(node.name)},
          {"op_type", printable(node.op_type)},
          {"reason", printable(node.reason)},
          {"integer_weights", node.integer_weights}};
}

Json describe(const SearchSummary::Change& change) {
  return {{"name", printable(change.layer)},
          {"op_type", printable(change.op_type)},
          {"change", word_for(change.kind)},
          {"reason", printable(change.reason)}};
}

Json describe(const OutputNoise& output) {
  Json measures = Json::array();
  for (const Measure& measure : output.measures) measures.push_back(measure_text(measure));
  return {{"name", printable(output.name)},
          {"kind", word_for(output.kind)},
          {"measures", std::move(measures)},
          {"passed", std::ranges::all_of(output.measures, &Measure::passed)}};
}

template <class T>
Json describe(const std::vector<T>& values) {
  Json list = Json::array();
  for (const T& value : values) list.push_back(describe(value));
  return list;
}

/// Without a "<", no name can end the element that holds the JSON, or open a comment in it.
std::string embeddable(const Json& json) {
  std::string text;
  for (const char letter : json.dump(-1, ' ', true, Json::error_handler_t::replace)) {
    if (letter == '<') {
      text += "\\u003c";
    } else {
      text += letter;
    }
  }
  return text;
}

}  // namespace

std::string to_html(const QuantizeSummary& summary, const Findings& findings) {
  const Json data{{"model", printable(summary.float_model.path.filename().string())},
                  {"text", to_text(summary)},
                  {"summary", Json::parse(to_json(summary))},
                  {"samples", findings.samples},
                  {"batch", findings.batch},
                  {"errors_missing", printable(findings.errors_missing)},
                  {"times_missing", printable(findings.times_missing)},
                  {"outputs", summary.comparison ? describe(summary.comparison->outputs) : Json::array()},
                  {"cause", summary.search ? printable(failure_text(summary.search->first)) : ""},
                  {"changes", summary.search ? describe(summary.search->changes) : Json::array()},
                  {"blocks", summary.blocks ? describe(summary.blocks->layers) : Json()},
                  {"layers", describe(findings.layers)},
                  {"tensors", describe(findings.tensors)},
                  {"times", describe(findings.times)},
                  {"float_nodes", describe(summary.float_nodes)}};
  constexpr std::string_view mark = "{{data}}";
  std::string page(embedded_page());
  return page.replace(page.find(mark), mark.size(), embeddable(data));
}

}  // namespace bitgauge::report
