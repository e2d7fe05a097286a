"""What `--help` shows where all the flags would not fit one screen of 80 by 24."""

import argparse
from typing import Any

_AGENTS = "dqn, drqn; a3c, ppo, reinforce, sac, each also with -lstm"
_ENV = "a Gymnasium id, or path/to/file.py:name"
_MORE = "--help-all lists every flag; `beliefrl list` shows the names."

SHORT_HELP = {
    "train": f"""\
usage: beliefrl [train] --agent AGENT --env ENV [flags]

  --agent AGENT      {_AGENTS}
  --env ENV          {_ENV}
  --env-kwargs JSON  keywords for the environment
  --memory NAME      lstm, gru, mingru, attention, transformer, or your own
  --steps N          environment steps to train for (default: 500000)
  --target-return X  stop once an evaluation reaches this return
  --seed N           of everything random (default: 0)
  --preset textbook  the agent as its paper has it
  --lr X, --gamma X  the learning rate, and the discount factor
  --demos LOGS       learn from a table of logs; with --offline, from it alone
  --config FILE      settings by the same names, in TOML
  --out RUN          the new run directory (default: under runs/)

Other commands, each with its own --help:
  eval      play and record episodes     resume   go on with a run
  describe  what a run is made of        explain  what an agent remembers
  compare   agents, settings and seeds   tune     search for better settings
  export    SavedModel, LiteRT, ONNX     list     agents, memories, presets

{_MORE}""",
    "describe": f"""\
usage: beliefrl describe RUN | describe [the flags of train]

Trains nothing. Lists the parts by which the agent departs from its paper, and
each setting with its source.

  --agent AGENT  {_AGENTS}
  --env ENV      {_ENV}
  --json         print the result as one JSON object

{_MORE}""",
    "resume": f"""\
usage: beliefrl resume RUN [flags]

Goes on with a run from its latest checkpoint.

  --steps N          the steps to reach in all (default: the run's own)
  --env ENV          the environment, if it has moved or changed
  --env-kwargs JSON  keywords to change
  --lr X, ...        any flag of train that what the run has saved still fits

{_MORE}""",
    "eval": f"""\
usage: beliefrl eval RUN [flags] | eval --controller NAME --env ENV [flags]

Plays fresh episodes with a saved agent or a controller.

  --episodes N        (default: 10)
  --record DIR        write a video, a trajectory and a belief picture of each
  --video mp4|gif     (default: mp4)
  --checkpoint WHICH  best or latest (default: best)
  --env ENV           the environment, if it has moved or changed
  --env-kwargs JSON   keywords to change
  --controller NAME   play random, or your own class or function
  --opponent NAME ... in a game: random, runs or controllers
  --stochastic        choose actions as in training
  --seed N            of the episodes (default: 0)
  --json              print the result as one JSON object

{_MORE}""",
    "compare": f"""\
usage: beliefrl compare [RUN ...] [--agents AGENT ... --envs ENV ...] [flags]

Trains agents and settings on environments and seeds, and writes one report.

  --agents AGENT ...    the agents to train
  --env ENV             {_ENV}
  --envs ENV ...        several environments
  --vary SETTING=A,B    train with each value
  --baselines NAME ...  controllers to score too: random, or your own
  --seeds N             for each arm (default: 3)
  --steps N             of each run (default: 500000)
  --jobs N              runs at a time (default: one for each core)
  --out DIR             for the runs and the report (default: under runs/)

It takes the flags of train too.
{_MORE}""",
    "tune": f"""\
usage: beliefrl tune --agent AGENT --env ENV [flags]

Searches for better settings, and checks them on fresh seeds.

  --agent AGENT  {_AGENTS}
  --env ENV      {_ENV}
  --trials N     runs to search with (default: 20)
  --steps N      of each run (default: 500000)
  --seeds N      fresh seeds for the check (default: 3)
  --config FILE  settings in TOML; its table [space] says what to search
  --jobs N       runs at a time (default: one for each core)
  --out DIR      for the runs and the report (default: under runs/)

The flags of train stay fixed in every trial.
{_MORE}""",
}


class ShortHelp(argparse.Action):
    """`const` is the command."""

    def __call__(self, parser: argparse.ArgumentParser, *arguments: Any, **options: Any) -> None:
        print(SHORT_HELP[self.const])
        parser.exit()
