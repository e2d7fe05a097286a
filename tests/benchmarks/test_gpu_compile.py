"""The counting of kernel launches, on a small program in the form that XLA prints."""

import pytest

from benchmarks.gpu_compile import breakdown, launches

HLO = """HloModule session

%fused (p: f32[]) -> f32[] {
  ROOT %copy.9 = f32[] copy(%p)
}

%test (p: (s32[], f32[])) -> pred[] {
  ROOT %wrapped_compare = pred[] fusion(%p), kind=kLoop, calls=%fused
}

%step (p: (s32[], f32[])) -> (s32[], f32[]) {
  %x = f32[] get-tuple-element(%p), index=1
  %loop_add_fusion.1 = f32[] fusion(%x), calls=%fused, metadata={op_name="call.3/learn/cell/add_2"}
  ROOT %gemm = (f32[], /*index=1*/s8[4]{0}) custom-call(%x), custom_call_target="__cublas$gemm"
}

%narrow (p: f32[]) -> f32[] {
  ROOT %copy.1 = f32[] copy(%p)
}

%wide (p: f32[]) -> f32[] {
  %copy.2 = f32[] copy(%p)
  ROOT %sort.1 = f32[] sort(%p), dimensions={0}, to_apply=%test
}

%update (p: (s32[], f32[])) -> (s32[], f32[]) {
  %while.1 = () while(%p), condition=%test, body=%step, metadata={op_name="learn/cell"}, KNOWN
  ROOT %choice = f32[] conditional(%i, %p, %p), branch_computations={%narrow, %wide}
}

ENTRY %main (p: f32[]) -> f32[] {
  %copy.3 = f32[] copy(%p)
  %while.2 = () while(%p), condition=%test, body=%step, metadata={op_name="collect/while"}, KNOWN
  ROOT %while.3 = () while(%p), condition=%test, body=%update, metadata={op_name="learn"}
}
""".replace("KNOWN", 'backend_config={"known_trip_count":{"n":"10"}}')


def test_loops_are_multiplied_out_and_the_costliest_branch_counts():
    program = launches.read(HLO, "session")
    assert [(loop.trips, loop.per_trip) for loop in program.loops] == [(10, 2), (None, 22)]
    assert program.total == 1 + 20 + 22


@pytest.mark.parametrize(
    "scope, update, session",
    [
        ("learn", 22, 21 + 4 * 22),
        ("learn/cell/optimizer", 2, 21 + 4 * 22),
        ("learn_1", 23, 43),  # In no loop, so all that is not acting.
    ],
)
def test_an_update_is_a_trip_of_the_loop_around_the_gradient_step(scope, update, session):
    assert launches.count([launches.read(HLO, "session")], scope, 4, "collect") == (update, session)


def test_the_profile_groups_launches_by_kind_and_op():
    text = "\n".join(breakdown.lines(launches.read(HLO, "session")))
    assert "learn/cell: trips 10; launches a trip 2" in text
    assert "by kind: loop_add_fusion×1, __cublas$gemm×1" in text
    assert "by op: add×1, (none)×1" in text


def test_a_text_that_is_not_hlo_is_refused():
    with pytest.raises(ValueError, match="no entry"):
        launches.read("", "session")
