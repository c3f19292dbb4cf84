/* The C ABI of libmoegen. docs/reference/api.md is its reference.
 *
 * Structs start with their own size and only grow at the end, and a zero field always means "the default". So
 * zero a struct, set `struct_size`, and the program keeps working with every later library. */
#ifndef MOEGEN_C_API_H
#define MOEGEN_C_API_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming, performance-enum-size): this header is C. */
#include <stddef.h>
#include <stdint.h>

#include "moegen/export.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum moegen_status {
  MOEGEN_OK = 0,
  MOEGEN_INVALID_INPUT = 1, /* a bad spec, argument or file */
  MOEGEN_UNAVAILABLE = 2,   /* no driver, GPU or NVRTC */
  MOEGEN_CUDA_FAILURE = 3,  /* the driver refused a call */
  MOEGEN_INTERNAL = 4
} moegen_status;

typedef struct moegen_spec moegen_spec;
typedef struct moegen_router moegen_router;
typedef struct moegen_gate moegen_gate;
typedef struct moegen_sorter moegen_sorter;
typedef struct moegen_activation moegen_activation;
typedef struct moegen_norm moegen_norm;
typedef struct moegen_dispatch moegen_dispatch;
typedef struct moegen_combine moegen_combine;
typedef struct moegen_router_backward moegen_router_backward;
typedef struct moegen_balance moegen_balance;
typedef struct moegen_balance_backward moegen_balance_backward;
typedef struct moegen_distributions moegen_distributions;

/* Integers on the device that are read in place, whichever width they have. */
typedef struct moegen_indices {
  const void *data;
  int64_t element_bytes; /* 4 or 8 */
} moegen_indices;

typedef struct moegen_prepare_options {
  size_t struct_size;
  const char *schedule; /* one schedule for every row count; NULL lets the library choose */
} moegen_prepare_options;

typedef struct moegen_tune_options {
  size_t struct_size;
  const int64_t *rows; /* at most one for each bucket; NULL means every bucket */
  size_t row_count;
  double budget_seconds; /* after which no more candidates are tried; 0 means no limit */
  void (*progress)(const char *message, void *context);
  void *progress_context;
} moegen_tune_options;

/* Where a sort writes, in device memory. It is a part of other structs, and so never grows.
 * In a router, `experts` here means `sort_experts`, which counts shared experts and replicas too. By default it is
 * max(experts, one past the last shared id). It is `sort_local_experts` if that is set. */
typedef struct moegen_sort_outputs {
  /* sort: blocks; the first two serve sort: aligned too, whose least length is moegen_aligned_length() */
  int64_t block_size;
  int64_t sorted_length;        /* 0 means moegen_sorted_length(), which is also the least */
  int32_t *sorted_ids;          /* [sorted_length] */
  int32_t *expert_ids;          /* [ceil(sorted_length / block_size)] */
  int32_t *num_tokens_post_pad; /* [1] */

  /* sort: ragged; the later layouts use some of these too */
  int32_t *counts;      /* [experts] */
  int32_t *offsets;     /* [experts + 1] */
  int32_t *gather;      /* [slots] */
  int32_t *scatter;     /* [slots] */
  void *sorted_weights; /* [slots] */
  int32_t *routed_rows; /* [1] */
} moegen_sort_outputs;

/* The rest of a sort's outputs. It never grows either. */
typedef struct moegen_sort_extras {
  int32_t *positions; /* [rows, columns] */

  /* sort: aligned */
  int32_t *m_indices; /* [sorted_length] */
  int32_t *ends;      /* [experts] */

  /* sort: masked */
  int64_t capacity;

  /* sort_block_tables */
  int32_t *block_offsets; /* [4, experts + 1] */
  int32_t *block_map;     /* [4, min(slots, (slots + 15 * experts) / 16)] */

  /* sort: ranks */
  int32_t *rank_counts; /* [sort_ranks] */
  int32_t *node_counts; /* [ceil(sort_ranks / 8)] */
  uint8_t *in_rank;     /* [rows, sort_ranks] */
} moegen_sort_extras;

/* Pointers are device memory, unless they say otherwise. Those that the spec does not use are ignored. */
typedef struct moegen_route_args {
  size_t struct_size;
  int64_t rows;
  const void *logits; /* [rows, experts], unless the spec widens them */
  int64_t row_stride; /* of logits, in elements; 0 means their width */
  void *weights;      /* out: [rows, top_k + shared_experts] */
  void *ids;          /* out: [rows, top_k + shared_experts] */
  const float *scale; /* on the host; NULL means the spec's */
  void *workspace;    /* at least moegen_router_workspace_bytes() */
  size_t workspace_bytes;
  const float *bias;         /* [experts] */
  const float *bias_vl;      /* [experts] */
  moegen_indices token_ids;  /* [rows] */
  int64_t image_token_lo;    /* 0 means that there are no image rows */
  const int32_t *valid_rows; /* [1] */
  const uint8_t *is_padding; /* [rows] */
  const uint8_t *image_mask; /* [rows] */
  const float *logit_bias;   /* [experts] */
  const float *expert_scale; /* [experts] */
  moegen_indices table;      /* [table_rows, top_k] */
  int64_t table_rows;
  moegen_indices given_ids;   /* [rows, top_k] */
  const float *distribution;  /* [experts] */
  const int64_t *seed;        /* [2]: the seed and the offset */
  const int32_t *sample_mode; /* [1]; NULL means 1, to draw */
  moegen_indices expert_map;  /* [experts]; for a sort_map, [sort_experts] */
  moegen_indices replica_map; /* [experts, replica_width] */
  int64_t replica_width;
  moegen_indices replica_count; /* [experts] */
  int32_t *load;                /* added to: [load_size] */
  int64_t load_size;            /* needed with a remap; without one it is `experts` */
  const uint8_t *record_load;   /* [1]; NULL means true */
  const float *shared_weight;   /* on the host; NULL means the spec's */
  int32_t *packed;              /* out: [rows, top_k + shared_experts] */
  void *logical_ids;            /* out: [rows, top_k] */
  void *dense_weights;          /* out: [rows, experts] */
  void *dense_logits;           /* out: [rows, experts] */

  const void *hidden;       /* [rows, hidden_size], in place of `logits` */
  int64_t hidden_stride;    /* in elements; 0 means `hidden_size` */
  const void *gate_weights; /* [the logits' width, hidden_size] */
  void *gate_logits;        /* out, or NULL: as `logits` */
  moegen_sort_outputs sort;

  int64_t distribution_size; /* a launch refuses any but `experts`; 0 skips that check */
  moegen_sort_extras sort_extras;

  const float *gate_bias;    /* [the logits' width] */
  const void *residual;      /* [rows, hidden_size] */
  const void *norm_weights;  /* [hidden_size] */
  void *normed;              /* out: [rows, hidden_size] */
  void *new_residual;        /* out: [rows, hidden_size] */
  const float *norm_epsilon; /* on the host; NULL means the spec's */

  const int32_t *deck;      /* [deck rows, top_k] */
  int64_t deck_experts;     /* that the deck is for; a launch refuses any but `experts` or 0 */
  int64_t deck_top_k;       /* likewise */
  const int64_t *deck_turn; /* [1]; while it is negative, nothing is dealt */
  int64_t *next_turn;       /* added to: [1] */
  int64_t *logical_load;    /* added to: [experts] */

  const void *replay_ids;     /* [rows, top_k], of replay_dtype */
  int64_t replay_stride;      /* in elements; 0 means `top_k` */
  const uint8_t *replay_mask; /* [rows]; NULL means that every row is replayed */

  moegen_indices row_class;        /* [rows]; `bias` is then [row_classes, experts] */
  const float *device_logit_scale; /* [1] */
  const float *device_scale;       /* [1] */
  int64_t sequence_rows;           /* with drop_per_sequence */
} moegen_route_args;

typedef struct moegen_gate_args {
  size_t struct_size;
  int64_t rows;
  const void *hidden;       /* [rows, hidden_size] */
  int64_t hidden_stride;    /* in elements; 0 means `hidden_size` */
  const void *gate_weights; /* [experts, hidden_size] */
  void *gate_logits;        /* out: [rows, experts] */
  void *workspace;          /* at least moegen_gate_workspace_bytes() */
  size_t workspace_bytes;
  const float *gate_bias; /* [experts] */
} moegen_gate_args;

typedef struct moegen_sort_args {
  size_t struct_size;
  int64_t rows;
  const void *ids;           /* [rows, top_k] */
  const void *weights;       /* [rows, top_k], for sort: ragged */
  moegen_indices expert_map; /* [experts] */
  void *workspace;           /* at least moegen_sorter_workspace_bytes() */
  size_t workspace_bytes;
  moegen_sort_outputs sort;
  moegen_sort_extras sort_extras;
} moegen_sort_args;

typedef struct moegen_activation_args {
  size_t struct_size;
  int64_t rows;
  const void *input;         /* [rows, 2 * width]; for relu2, [rows, width] */
  int64_t input_stride;      /* in elements; 0 means packed rows */
  void *output;              /* out: [rows, width] */
  int64_t output_stride;     /* likewise */
  const int32_t *valid_rows; /* [1]: later rows are neither read nor written; NULL means all */
  const float *limit;        /* on the host, like the rest; NULL means the spec's */
  const float *alpha;
  const float *beta;
  const float *gate_cap;
  const float *up_cap;
  const int32_t *m_indices;  /* on the device, like the rest: [rows], for padding: indexed */
  const int32_t *counts;     /* [experts], for padding: masked */
  float *scales;             /* out: see docs/reference/quantizing.md */
  const float *tensor_scale; /* [1] */
} moegen_activation_args;

typedef struct moegen_norm_args {
  size_t struct_size;
  int64_t rows;
  const void *hidden;        /* [rows, hidden_size] */
  int64_t hidden_stride;     /* in elements; 0 means hidden_size */
  const void *residual;      /* [rows, hidden_size] */
  const void *norm_weights;  /* [hidden_size] */
  void *normed;              /* out: [rows, hidden_size] */
  void *new_residual;        /* out: [rows, hidden_size] */
  void *quantized;           /* out: [rows, hidden_size] */
  float *scales;             /* out: see docs/reference/quantizing.md */
  const float *tensor_scale; /* [1] */
  const float *norm_epsilon; /* on the host; NULL means the spec's */
} moegen_norm_args;

typedef struct moegen_dispatch_args {
  size_t struct_size;
  int64_t rows;
  const void *hidden;        /* [rows, hidden_size] */
  int64_t hidden_stride;     /* in elements; 0 means hidden_size */
  const int32_t *positions;  /* [rows, top_k] */
  int64_t sorted_rows;       /* without padding, 0 means rows * top_k */
  const int32_t *m_indices;  /* [sorted_rows] */
  const int32_t *counts;     /* [experts] */
  void *dispatched;          /* out: [sorted_rows, hidden_size] */
  float *scales;             /* out: see docs/reference/quantizing.md */
  const float *tensor_scale; /* [1] */
} moegen_dispatch_args;

typedef struct moegen_combine_args {
  size_t struct_size;
  int64_t rows;
  const void *expert_outputs; /* [sorted_rows, hidden_size]; by slot, [rows, top_k, hidden_size] */
  int64_t sorted_rows;        /* not used by slot */
  const int32_t *positions;   /* [rows, top_k]; by slot, NULL means that no slot is skipped */
  const void *weights;        /* [rows, top_k] */
  const void *shared_output;  /* [rows, hidden_size] */
  const void *shared_gate;    /* [rows, 1] */
  void *combined;             /* out, without a norm: [rows, hidden_size] */
  /* As in moegen_norm_args. */
  const void *residual;
  const void *norm_weights;
  void *normed;
  void *new_residual;
  void *quantized;
  float *scales;
  const float *tensor_scale;
  const float *norm_epsilon;
  const float *scale; /* on the host; NULL means the spec's */
} moegen_combine_args;

typedef struct moegen_router_backward_args {
  size_t struct_size;
  int64_t rows;
  const void *logits;         /* [rows, experts], unless the spec widens them */
  int64_t row_stride;         /* of logits, in elements; 0 means their width */
  moegen_indices ids;         /* [rows, top_k]: the logical ones */
  const void *weight_grads;   /* [rows, top_k + shared_experts] */
  void *logit_grads;          /* out: as `logits` */
  const float *scale;         /* on the host; NULL means the spec's */
  const float *shared_weight; /* likewise */
  const float *logit_bias;    /* [experts] */
  const float *expert_scale;  /* [experts] */
  float *expert_scale_grads;  /* out: [rows, top_k], each slot's term of its expert's gradient */
  const int32_t *valid_rows;  /* [1] */
  const uint8_t *is_padding;  /* [rows] */

  const float *device_logit_scale; /* [1] */
  const float *device_scale;       /* [1] */
  float *device_logit_scale_grads; /* out: [rows], each row's term of that scalar's gradient */
  float *device_scale_grads;       /* likewise */
} moegen_router_backward_args;

typedef struct moegen_balance_args {
  size_t struct_size;
  int64_t rows;
  const void *logits;        /* [rows, experts] */
  int64_t row_stride;        /* of logits, in elements; 0 means `experts` */
  const int32_t *valid_rows; /* [1] */
  const uint8_t *is_padding; /* [rows] */
  moegen_indices ids;        /* [rows, top_k] */
  float *prob_sums;          /* out: [sequences, experts] */
  int32_t *counts;           /* out: [sequences, experts] */
  float *z_sums;             /* out: [sequences] */
  void *workspace;           /* at least moegen_balance_workspace_bytes */
  size_t workspace_bytes;
  int32_t *live_rows;         /* out: [1] */
  float *loss;                /* out: [1] */
  const float *balance_coeff; /* on the host; NULL means the spec's */
  const float *z_coeff;       /* likewise */
} moegen_balance_args;

/* The first six are as in moegen_balance_args. */
typedef struct moegen_balance_backward_args {
  size_t struct_size;
  int64_t rows;
  const void *logits;
  int64_t row_stride;
  const int32_t *valid_rows;
  const uint8_t *is_padding;
  const float *prob_sum_grads; /* [sequences, experts]; NULL means zeros */
  const float *z_sum_grads;    /* [sequences]; likewise */
  void *logit_grads;           /* out: [rows, experts] */
  const float *loss_grad;      /* [1]; NULL means 0 */
  const int32_t *counts;       /* [sequences, experts] */
  const int32_t *live_rows;    /* [1] */
  moegen_indices ids;          /* [rows, top_k] */
  const void *weight_grads;    /* [rows, top_k] */
  const float *balance_coeff;  /* on the host; NULL means the spec's */
  const float *z_coeff;        /* likewise */
  const float *scale;          /* likewise */
} moegen_balance_backward_args;

/* "major.minor.patch". */
MOEGEN_EXPORT const char *moegen_version(void);

/* Why this thread's latest failed call failed. Valid until its next failure. */
MOEGEN_EXPORT const char *moegen_last_error(void);

/* A router, unless "kernel" names another kind. */
MOEGEN_EXPORT moegen_status moegen_spec_from_json(const char *json, moegen_spec **spec);
/* The main top-k router of a model's config.json. */
MOEGEN_EXPORT moegen_status moegen_spec_from_config(const char *path, moegen_spec **spec);
/* The router of one layer, counted from 0. A layer without one is refused. */
MOEGEN_EXPORT moegen_status moegen_spec_from_config_layer(const char *path, int layer, moegen_spec **spec);
/* The same, where any of these may be NULL: `layer`; `like`, a known model_type whose rules are used in place of the
   config's own type's; and `fields`, a JSON object that overrides the config and settles what its sources dispute. */
MOEGEN_EXPORT moegen_status moegen_spec_from_config_with(const char *path, const int *layer, const char *like,
                                                         const char *fields, moegen_spec **spec);
MOEGEN_EXPORT moegen_status moegen_spec_from_model(const char *name, moegen_spec **spec);
MOEGEN_EXPORT moegen_status moegen_spec_from_model_layer(const char *name, int layer, moegen_spec **spec);
/* Overrides the fields that a JSON object names. On failure the spec stays as it was. */
MOEGEN_EXPORT moegen_status moegen_spec_update(moegen_spec *spec, const char *json);
/* Every field; an optional one that was not set is null. The text lives until the spec is updated or destroyed. */
MOEGEN_EXPORT const char *moegen_spec_json(const moegen_spec *spec);
/* The same, with the values that the kernels use in place of those nulls. */
MOEGEN_EXPORT const char *moegen_spec_resolved_json(const moegen_spec *spec);
MOEGEN_EXPORT void moegen_spec_destroy(moegen_spec *spec);

/* Compiles and loads all that any row count needs on CUDA device `device`. `options` may be NULL. */
MOEGEN_EXPORT moegen_status moegen_router_prepare(const moegen_spec *spec, int device,
                                                  const moegen_prepare_options *options, moegen_router **router);
/* Launches of up to this many rows read `hidden`, and larger ones `logits`. It is 0 without a gate. */
MOEGEN_EXPORT int64_t moegen_router_gate_rows(const moegen_router *router);
/* Enough for any launch of up to `max_rows` rows. */
MOEGEN_EXPORT moegen_status moegen_router_workspace_bytes(const moegen_router *router, int64_t max_rows, size_t *bytes);
/* Never compiles, loads, allocates or synchronises. `stream` is a cudaStream_t or CUstream. */
MOEGEN_EXPORT moegen_status moegen_router_launch(const moegen_router *router, const moegen_route_args *args,
                                                 void *stream);
/* Graphs that captured the router's launches stay valid. */
MOEGEN_EXPORT void moegen_router_destroy(moegen_router *router);

/* The comments on a router hold for the other kinds too. Each is prepared from a spec of its own kind. */
MOEGEN_EXPORT moegen_status moegen_gate_prepare(const moegen_spec *spec, int device,
                                                const moegen_prepare_options *options, moegen_gate **gate);
MOEGEN_EXPORT int64_t moegen_gate_rows(const moegen_gate *gate);
MOEGEN_EXPORT moegen_status moegen_gate_workspace_bytes(const moegen_gate *gate, int64_t max_rows, size_t *bytes);
MOEGEN_EXPORT moegen_status moegen_gate_launch(const moegen_gate *gate, const moegen_gate_args *args, void *stream);
MOEGEN_EXPORT void moegen_gate_destroy(moegen_gate *gate);

MOEGEN_EXPORT moegen_status moegen_sorter_prepare(const moegen_spec *spec, int device,
                                                  const moegen_prepare_options *options, moegen_sorter **sorter);
/* The length of `sorted_ids` that any ids fit in. */
MOEGEN_EXPORT moegen_status moegen_sorted_length(int experts, int64_t slots, int64_t block_size, int64_t *length);
/* The same for `m_indices`. */
MOEGEN_EXPORT moegen_status moegen_aligned_length(int experts, int64_t slots, int64_t block_size, int64_t *length);
MOEGEN_EXPORT moegen_status moegen_sorter_workspace_bytes(const moegen_sorter *sorter, int64_t max_rows, size_t *bytes);
MOEGEN_EXPORT moegen_status moegen_sorter_launch(const moegen_sorter *sorter, const moegen_sort_args *args,
                                                 void *stream);
MOEGEN_EXPORT void moegen_sorter_destroy(moegen_sorter *sorter);

MOEGEN_EXPORT moegen_status moegen_activation_prepare(const moegen_spec *spec, int device,
                                                      const moegen_prepare_options *options,
                                                      moegen_activation **activation);
MOEGEN_EXPORT moegen_status moegen_activation_launch(const moegen_activation *activation,
                                                     const moegen_activation_args *args, void *stream);
MOEGEN_EXPORT void moegen_activation_destroy(moegen_activation *activation);

MOEGEN_EXPORT moegen_status moegen_norm_prepare(const moegen_spec *spec, int device,
                                                const moegen_prepare_options *options, moegen_norm **norm);
MOEGEN_EXPORT moegen_status moegen_norm_launch(const moegen_norm *norm, const moegen_norm_args *args, void *stream);
MOEGEN_EXPORT void moegen_norm_destroy(moegen_norm *norm);

MOEGEN_EXPORT moegen_status moegen_dispatch_prepare(const moegen_spec *spec, int device,
                                                    const moegen_prepare_options *options, moegen_dispatch **dispatch);
MOEGEN_EXPORT moegen_status moegen_dispatch_launch(const moegen_dispatch *dispatch, const moegen_dispatch_args *args,
                                                   void *stream);
MOEGEN_EXPORT void moegen_dispatch_destroy(moegen_dispatch *dispatch);

MOEGEN_EXPORT moegen_status moegen_combine_prepare(const moegen_spec *spec, int device,
                                                   const moegen_prepare_options *options, moegen_combine **combine);
MOEGEN_EXPORT moegen_status moegen_combine_launch(const moegen_combine *combine, const moegen_combine_args *args,
                                                  void *stream);
MOEGEN_EXPORT void moegen_combine_destroy(moegen_combine *combine);

MOEGEN_EXPORT moegen_status moegen_router_backward_prepare(const moegen_spec *spec, int device,
                                                           const moegen_prepare_options *options,
                                                           moegen_router_backward **backward);
MOEGEN_EXPORT moegen_status moegen_router_backward_launch(const moegen_router_backward *backward,
                                                          const moegen_router_backward_args *args, void *stream);
MOEGEN_EXPORT void moegen_router_backward_destroy(moegen_router_backward *backward);

MOEGEN_EXPORT moegen_status moegen_balance_prepare(const moegen_spec *spec, int device,
                                                   const moegen_prepare_options *options, moegen_balance **balance);
MOEGEN_EXPORT moegen_status moegen_balance_workspace_bytes(const moegen_balance *balance, int64_t max_rows,
                                                           size_t *bytes);
MOEGEN_EXPORT moegen_status moegen_balance_launch(const moegen_balance *balance, const moegen_balance_args *args,
                                                  void *stream);
MOEGEN_EXPORT void moegen_balance_destroy(moegen_balance *balance);

MOEGEN_EXPORT moegen_status moegen_balance_backward_prepare(const moegen_spec *spec, int device,
                                                            const moegen_prepare_options *options,
                                                            moegen_balance_backward **backward);
MOEGEN_EXPORT moegen_status moegen_balance_backward_launch(const moegen_balance_backward *backward,
                                                           const moegen_balance_backward_args *args, void *stream);
MOEGEN_EXPORT void moegen_balance_backward_destroy(moegen_balance_backward *backward);

/* Times the spec's schedules on CUDA device `device`, which should be idle, and saves the fastest as tuning records.
 * Kernels that are prepared afterwards use them. `options` may be NULL. */
MOEGEN_EXPORT moegen_status moegen_tune(const moegen_spec *spec, int device, const moegen_tune_options *options);

/* The loads that are forced on a model's routers, whose spec has `deck`: one for each layer, all on the device. Every
 * layer starts as "uniform". It must outlive every graph that uses it. `routed_layers` may be NULL, or has the rising
 * numbers of the `routed_count` layers that have a router. */
MOEGEN_EXPORT moegen_status moegen_distributions_create_for(const moegen_spec *spec, int layers, uint64_t seed,
                                                            int device, const int *routed_layers, size_t routed_count,
                                                            moegen_distributions **distributions);
/* The same for routers with `select: sample`, which take a source's shares as the weights of their draws. */
MOEGEN_EXPORT moegen_status moegen_distributions_create(int experts, int layers, uint64_t seed, int device,
                                                        moegen_distributions **distributions);
/* A name such as "real", "balanced" or "zipf:1.2", or the path of a JSON or CSV file. It waits for the device. */
MOEGEN_EXPORT moegen_status moegen_distributions_set(moegen_distributions *distributions, const char *source);
/* Probabilities or counts, one for each expert. It waits for the device. */
MOEGEN_EXPORT moegen_status moegen_distributions_set_layer(moegen_distributions *distributions, int layer,
                                                           const double *weights, size_t count);
/* Sets `deck` and the `deck_` members, or else `distribution`, `distribution_size`, `seed` and `sample_mode`. */
MOEGEN_EXPORT moegen_status moegen_distributions_bind(const moegen_distributions *distributions, int layer,
                                                      moegen_route_args *args);
/* Launches one kernel that moves every layer on. Capture it once a step, and each replay routes afresh. */
MOEGEN_EXPORT moegen_status moegen_distributions_advance(const moegen_distributions *distributions, void *stream);
MOEGEN_EXPORT void moegen_distributions_destroy(moegen_distributions *distributions);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, readability-identifier-naming, performance-enum-size) */

#endif
