// From ids to slots that are sorted by expert.
#ifndef MOE_SORT_OPS_TD
#define MOE_SORT_OPS_TD

include "MoeInputOps.td"

def Moe_SortLayoutOp : Moe_LayoutOp<"sort_layout", "dispatch_slots.cuh", "Sorting", "SortLayout", 4,
                                    "Experts, columns, threads a block, blocks that only pad">;

class Moe_SortCall<string mnemonic, string header, string opSummary, list<Trait> traits, dag inputs,
                   dag outputs = (outs), string resultName = "">
    : Moe_Call<mnemonic, "dispatch_" # header # ".cuh", "Sorting", opSummary, traits, inputs, outputs, resultName>;

defvar Integers = Moe_KnownBuffer<I32>;

//===-- Slots -------------------------------------------------------------===//

def Moe_ThisTileOp : Moe_SortCall<"this_tile", "slots", "Find the slots that this block places", [Pure],
    (ins I64:$rows), (outs Moe_Tile:$tile), "tile">;

def Moe_OnlyTileOp : Moe_SortCall<"only_tile", "slots", "This block places every slot", [Pure],
    (ins I64:$rows), (outs Moe_Tile:$tile), "tile">;

def Moe_SlotIdsOp : Moe_SortCall<"slot_ids", "slots", "Ids outside the experts are dropped", [Pure],
    (ins Moe_Buffer:$ids), (outs Moe_SlotIds:$slots), "experts">;

def Moe_LocalizeOp : Moe_SortCall<"localize", "slots", "Sort by local id, and drop other ranks' experts", [Pure],
    (ins Moe_SlotIds:$slots, Moe_Indices:$map), (outs Moe_SlotIds:$local), "local_experts">;

def Moe_FetchFirstOp : Moe_SortCall<"fetch_first", "slots", "Load this thread's first slot", [Reads],
    (ins Moe_Tile:$tile, Moe_SlotIds:$slots), (outs Moe_Fetched:$id), "first_id">;

//===-- Counts ------------------------------------------------------------===//

def Moe_ClearCountsOp : Moe_SortCall<"clear_counts", "count", "Start every expert's count at 0", [],
    (ins), (outs Moe_Counts:$counts), "tally">;

def Moe_CountAllOp : Moe_SortCall<"count_all", "count", "Count every slot", [Updates],
    (ins Moe_Counts:$counts, Moe_Tile:$tile, Moe_SlotIds:$slots)>;

def Moe_CountTileOp : Moe_SortCall<"count_tile", "count", "Count this tile's slots", [Updates],
    (ins Moe_Counts:$counts, Moe_Tile:$tile, Moe_SlotIds:$slots)>;

def Moe_StoreCountsOp : Moe_SortCall<"store_counts", "count", "Write this tile's line of the table", [Writes],
    (ins Moe_Counts:$counts, Integers:$table)>;

def Moe_LoadCountsOp : Moe_SortCall<"load_counts", "count", "Add up the table of every tile's counts", [Updates],
    (ins Moe_Counts:$counts, Integers:$table)>;

def Moe_ScanCountsOp : Moe_SortCall<"scan_counts", "count", "Find where each expert starts", [Updates],
    (ins Moe_Counts:$counts, Optional<Moe_Blocking>:$blocks), (outs Moe_Positions:$positions), "positions">;

def Moe_StoreTotalOp : Moe_SortCall<"store_total", "place", "Write the length in use", [Writes],
    (ins Moe_Positions:$positions, Integers:$total)>;

//===-- The layout in blocks ----------------------------------------------===//

def Moe_BlockingOp : Moe_SortCall<"blocking", "blocking", "Prepare to divide by the block size", [Pure],
    (ins I64:$size), (outs Moe_Blocking:$blocks), "blocks">;

def Moe_FillBlocksOp : Moe_SortCall<"fill_blocks", "blocking", "Start with padding everywhere", [Writes],
    (ins Moe_Tile:$tile, Moe_Blocking:$blocks, I64:$length, Integers:$sorted_ids, Integers:$expert_ids)>;

def Moe_PlaceInBlocksOp : Moe_SortCall<"place_in_blocks", "blocks", "Place the slots in order, and label the blocks",
    [Updates], (ins Moe_Tile:$tile, Moe_SlotIds:$slots, Moe_Fetched:$first, Moe_Positions:$positions,
                    Moe_Blocking:$blocks, Integers:$sorted_ids, Integers:$expert_ids, Optional<Moe_Indices>:$labels)>;

def Moe_PadBlocksOp : Moe_SortCall<"pad_blocks", "blocks", "Pad each expert's last block, and all that follows", [Writes],
    (ins Moe_Tile:$tile, Moe_Positions:$positions, Moe_Blocking:$blocks, I64:$length, Integers:$sorted_ids,
         Integers:$expert_ids)>;

//===-- The ragged layout -------------------------------------------------===//

def Moe_PlaceRaggedOp : Moe_SortCall<"place_ragged", "ragged", "Place the slots and their weights in order", [Updates],
    (ins Moe_Tile:$tile, Moe_SlotIds:$slots, Moe_Fetched:$first, Moe_Positions:$positions, Moe_Logits:$weights,
         Integers:$gather, Integers:$scatter, Moe_Logits:$sorted_weights)>;

def Moe_PadRaggedOp : Moe_SortCall<"pad_ragged", "ragged", "Fill the room that dropped slots leave", [Writes],
    (ins Moe_Tile:$tile, Moe_Positions:$positions, Integers:$gather, Integers:$scatter, Moe_Logits:$sorted_weights)>;

def Moe_StoreOffsetsOp : Moe_SortCall<"store_offsets", "ragged", "Write each expert's count and start", [Writes],
    (ins Moe_Positions:$positions, Integers:$counts, Integers:$offsets)>;

//===-- A few slots, in one block ------------------------------------------===//

def Moe_WaitForBlockOp : Moe_SortCall<"wait_for_block", "slots", "Let every thread's writes so far be done", [Updates],
    (ins)>;

// In these two, `sizes` holds the most slots, in 32s.
def Moe_FetchFewOp : Moe_SortCall<"fetch_few", "few", "Load this thread's slot", [Reads],
    (ins Moe_Tile:$tile, Moe_SlotIds:$slots), (outs Moe_Fetched:$id), "id">;

def Moe_ListBitsOp : Moe_SortCall<"list_bits", "few", "List the slots that have each bit of an id", [Updates],
    (ins Moe_SlotIds:$slots, Moe_Fetched:$id), (outs Moe_Planes:$planes), "planes">;

def Moe_PlaceFewInBlocksOp : Moe_SortCall<"place_few_in_blocks", "few", "Place the slots in order, and label the blocks",
    [Updates], (ins Moe_Planes:$planes, Moe_Blocking:$blocks, Integers:$sorted_ids, Integers:$expert_ids,
                    Integers:$total, Optional<Moe_Indices>:$labels)>;

def Moe_PlaceFewRaggedOp : Moe_SortCall<"place_few_ragged", "few", "Place the slots and their weights in order", [Updates],
    (ins Moe_Planes:$planes, Moe_Tile:$tile, Moe_Logits:$weights, Integers:$gather, Integers:$scatter,
         Moe_Logits:$sorted_weights, Integers:$total)>;

def Moe_StoreFewOffsetsOp : Moe_SortCall<"store_few_offsets", "few", "Write each expert's count and start", [Writes],
    (ins Moe_Planes:$planes, Integers:$counts, Integers:$offsets)>;

//===-- In a router of one block ------------------------------------------===//

def Moe_ShareSlotsOp : Moe_Stage<"share_slots", [Named<"slots">.value], [Writes, AllTypesMatch<["like", "shared"]>]> {
  let summary = "Every row's columns in shared memory, as they are stored in `like`";
  let arguments = (ins Moe_Columns:$columns, Moe_Buffer:$like);
  let results = (outs Moe_Buffer:$shared);
  let assemblyFormat = "$columns `like` $like attr-dict `:` qualified(type($columns)) `to` qualified(type($shared))";
}

#endif
