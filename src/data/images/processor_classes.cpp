#include "data/images/processor_classes.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace bitgauge::data {
namespace {

using enum ProcessorClass::Sizing;

constexpr std::string_view halves = R"({"image_mean": 0.5, "image_std": 0.5})";
constexpr std::string_view imagenet =
    R"({"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]})";
constexpr std::string_view openai = R"({"image_mean": [0.48145466, 0.4578275, 0.40821073],
                                        "image_std": [0.26862954, 0.26130258, 0.27577711]})";

constexpr std::string_view cropping = R"({"default_to_square": false, "do_center_crop": true, "size": 224})";
constexpr std::string_view mobilenet =
    R"({"default_to_square": false, "do_center_crop": true, "size": 256, "resample": 2})";
constexpr std::string_view detector =
    R"({"default_to_square": false, "size": 800, "max_size": 1333, "resample": 2, "do_pad": true})";

/// As in transformers 5.17.
constexpr auto classes = std::to_array<ProcessorClass>({
    {"Beit", "beit data2vec-vision", halves, "{}", "do_pad"},
    {"Bit", "bit dinov2 focalnet hiera", openai, cropping},
    {"Blip", "blip blip-2 instructblip", openai, R"({"size": [384, 384]})"},
    {"ChineseCLIP", "chinese_clip", openai, cropping},
    {"CLIP", "aimv2 altclip clip git groupvit metaclip_2", openai, cropping},
    {"ConditionalDetr", "conditional_detr", imagenet, detector, "do_center_crop", detr},
    {"ConvNext", "convnext convnextv2 cvt regnet resnet", halves,
     R"({"default_to_square": false, "size": 384, "crop_pct": 0.875})", "do_pad", convnext},
    {"DeformableDetr", "deformable_detr", imagenet, detector, "do_center_crop", detr},
    {"DeiT", "deit", halves, R"({"size": [256, 256], "do_center_crop": true})"},
    {"Detr", "detr table-transformer", imagenet, detector, "do_center_crop", detr},
    {"DPT", "depth_anything dpt", halves, R"({"size": [384, 384], "ensure_multiple_of": 1})",
     "do_center_crop", dpt},
    {"Levit", "levit", imagenet, cropping, "", levit},
    {"MobileNetV1", "mobilenet_v1", halves, mobilenet},
    {"MobileNetV2", "mobilenet_v2", halves, mobilenet, "do_pad"},
    {"MobileViT", "mobilevit mobilevitv2", halves,
     R"({"default_to_square": false, "do_center_crop": true, "size": 224, "crop_size": 256,
         "do_flip_channel_order": true})",
     "do_flip_channels do_normalize do_pad"},
    {"OwlViT", "owlvit", openai, R"({"size": [768, 768], "crop_size": 768})"},
    {"PoolFormer", "poolformer", imagenet,
     R"({"default_to_square": false, "do_center_crop": true, "size": 224, "crop_pct": 0.9})", "", poolformer},
    {"Pvt", "pvt pvt_v2", imagenet, "{}"},
    {"RTDetr", "rt_detr", imagenet,
     R"({"default_to_square": false, "size": [640, 640], "resample": 2, "do_normalize": false})",
     "do_center_crop"},
    {"Segformer", "segformer upernet", imagenet, R"({"size": [512, 512], "resample": 2})",
     "do_center_crop do_pad"},
    {"Siglip", "siglip", halves, R"({"default_to_square": false})"},
    {"ViT", "clipseg dinat ijepa swiftformer swin swinv2 trocr vit vit_mae vit_msn", halves,
     R"({"resample": 2})"},
    {"Yolos", "yolos", imagenet, detector, "do_center_crop", yolos},
});

template <class Test>
const ProcessorClass* find(const Test& test) {
  const auto found = std::ranges::find_if(classes, test);
  return found == classes.end() ? nullptr : &*found;
}

}  // namespace

const ProcessorClass* find_processor_class(std::string_view name) {
  return find([&](const ProcessorClass& each) {
    return name.starts_with(each.name) &&
           has_word("FeatureExtractor ImageProcessor ImageProcessorFast ImageProcessorPil",
                    name.substr(each.name.size()));
  });
}

const ProcessorClass* processor_class_of_model(std::string_view model_type) {
  return find([&](const ProcessorClass& each) { return has_word(each.model_types, model_type); });
}

bool has_word(std::string_view words, std::string_view word) {
  return !word.empty() && fmt::format(" {} ", words).find(fmt::format(" {} ", word)) != std::string::npos;
}

}  // namespace bitgauge::data
