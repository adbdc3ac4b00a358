bitgauge_add_layer(pipeline bitgauge_drivers bitgauge_engine bitgauge_report bitgauge_blocks)
# Users ask for it by the name of its header, bitgauge/quantize.h.
set_target_properties(bitgauge_pipeline PROPERTIES EXPORT_NAME quantize)
