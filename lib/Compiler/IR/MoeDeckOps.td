// Forcing a load, and recording one.
#ifndef MOE_DECK_OPS_TD
#define MOE_DECK_OPS_TD

include "MoeStage.td"

def Moe_PrefetchOp : Moe_RowStage<"prefetch", [], [MemoryEffects<[MemWrite]>, BeforeWait]> {
  let summary = "Has `count` words fetched into the cache; it reads no value";
  let arguments = (ins Moe_KnownBuffer<I64>:$words, ConfinedAttr<I32Attr, [IntPositive]>:$count);
  let assemblyFormat = "$words `of` $count attr-dict";
}

def Moe_LoadTurnOp : Moe_RowStage<"load_turn", ["turn"]>, Calls<"route/deck.cuh", "load_turn", "Read the turn."> {
  let summary = "Which deal this is; nothing is dealt while it is negative";
  let arguments = (ins Read<Moe_KnownBuffer<I64>>:$place);
  let results = (outs I64:$turn);
  let assemblyFormat = "$place attr-dict";
}

def Moe_DeckIdsOp : Moe_RowStage<"deck_ids", ["dealt"]> {
  let summary = "The row of the deck that falls to this row in this turn, as it is stored";
  let arguments = (ins Read<Moe_KnownBuffer<I32>>:$deck, I64:$turn, ConfinedAttr<I32Attr, [IntPositive]>:$rows);
  let results = (outs Moe_Ids:$ids);
  let assemblyFormat = "$deck `of` $rows `at` $turn attr-dict `:` qualified(type($ids))";
}

def Moe_TakeDealtOp : Moe_IdsStage<"take_dealt", "chosen", [Pure, AllTypesMatch<["dealt", "output"]>],
                                   (ins I64:$turn, Moe_Ids:$dealt), "`or` $dealt `at` $turn">,
    Calls<"route/deck.cuh", "take_dealt", "When dealing, take the deck's experts."> {
  let summary = "When dealing, `dealt`, brought into range; otherwise `input`";
}

def Moe_ReweighOp : Moe_RowStage<"reweigh", ["chosen_weights"],
    [RecursiveMemoryEffects, SingleBlock, NoRegionArguments, AllTypesMatch<["input", "output"]>]> {
  let summary = "When dealing, runs its stages and gives their weights; otherwise `input`";
  let description = "It is a branch, so a router that is not dealing does the work, and gives the bits, of a plain one.";
  let arguments = (ins Moe_Weights:$input, I64:$turn);
  let results = (outs Moe_Weights:$output);
  let regions = (region SizedRegion<1>:$stages);
  let assemblyFormat = "$input `at` $turn `:` qualified(type($output)) attr-dict-with-keyword $stages";
  let hasRegionVerifier = 1;
}

def Moe_NewWeightsOp : Moe_Stage<"new_weights", [], [Pure, Terminator], ["ReweighOp"]> {
  let summary = "The result of `moe.reweigh`";
  let arguments = (ins Moe_Weights:$weights);
  let assemblyFormat = "$weights attr-dict `:` qualified(type($weights))";
}

def Moe_AdvanceTurnOp : Moe_RowStage<"advance_turn", []>,
    Calls<"route/advance_turn.cuh", "advance_turn", "Move the next router on.", takesRow=1, takesLayout=1> {
  let summary = "Adds 1 to a turn, once in a launch";
  let arguments = (ins Updated<Moe_KnownBuffer<I64>>:$turn);
  let assemblyFormat = "$turn attr-dict";
}

def Moe_CountLogicalOp : Moe_RowStage<"count_logical", []> {
  let summary = "Adds 1 to the counter of each id but -1; `few` says that the launch never has many rows";
  let arguments = (ins Moe_Ids:$ids, Updated<Moe_KnownBuffer<I64>>:$load, UnitAttr:$few);
  let assemblyFormat = "(`few` $few^)? $ids `into` $load attr-dict `:` qualified(type($ids))";
}

#endif
