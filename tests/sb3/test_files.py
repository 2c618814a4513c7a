"""RL Zoo's settings files as configs, and pointers from Stable-Baselines3's names."""

import re

import gymnasium as gym
import pytest

import zoo
from zoo import cli
from zoo.experiments import grid

FILE = """\
default: &common
  policy: 'MlpPolicy'
  n_timesteps: !!float 2e4
  n_envs: 2

CartPole-v1:
  <<: *common
  n_envs: 3  # over the anchor's
  n_steps: 40
  gamma: 0.9
  ent_coef: 1e-3
  learning_rate: lin_2.5e-4
  clip_range: lin_0.3
  normalize: "{'norm_obs': False, 'clip_reward': 5}"
  env_wrapper:
    - gymnasium.wrappers.TimeLimit:
        max_episode_steps: 30
  policy_kwargs: "dict(
      ortho_init=False, activation_fn=th.nn.ReLU,
      net_arch=dict(pi=[8] * 2, vf=[4]), log_std_init=-2)"

MountainCarContinuous-v0:
  <<: *common
  use_sde: true
  use_sde: false
"""
EXPECTED = {
    "total_steps": 20_000,
    "n_envs": 3,
    "n_steps": 40,
    "batch_size": 64,
    "ent_coef": 1e-3,
    "learning_rate": 2.5e-4,
    "lr_schedule": "0:1 1:0",
    "clip_range": 0.3,
    "clip_schedule": "0:1 1:0",
    "normalize_obs": False,
    "normalize_reward": True,
    "scaled_reward_clip": 5,
    "wrappers": ("gymnasium.wrappers:TimeLimit(max_episode_steps=30)",),
    "init": "torch",
    "head_scale": 1,
    "activation": "relu",
    "net_arch": (8, 8),
    "critic_arch": (4,),
    "log_std_init": -2,
}


@pytest.fixture
def write(tmp_path):
    def write(text, name="settings.yml", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write


def entry(*lines):
    return "default:\n" + "".join(f"  {line}\n" for line in lines)


def has(options, expected):
    assert {key: getattr(options, key) for key in expected} == expected


@pytest.mark.parametrize(
    "text, encoding",
    [
        (FILE, "utf-8"),
        (FILE.replace("\n", "\r\n"), "utf-8-sig"),
        (FILE, "utf-16"),
        (re.sub(r"^(  )+", lambda x: "\t" * (len(x[0]) // 2), FILE, flags=re.M), "utf-8"),
        (FILE.replace("gamma: ", "gamma:\t"), "utf-8"),
    ],
    ids=["plain", "BOM and CRLF", "UTF-16", "indented by tabs", "a tab in a line"],
)
def test_an_entry_becomes_options(write, text, encoding):
    has(zoo.make("ppo", "CartPole-v1", config=write(text, encoding=encoding)).options, EXPECTED)


def test_a_keyword_replaces_all_that_its_entry_stood_for(write):
    agent = zoo.make("ppo", "CartPole-v1", config=write(FILE), learning_rate=0.1, net_arch=[5])
    has(agent.options, {"lr_schedule": "constant", "critic_arch": None, "clip_schedule": "0:1 1:0"})


def test_the_entry_is_the_ids_own_or_the_default_or_the_one_named(write):
    file = write(FILE)
    assert zoo.make("ppo", "Acrobot-v1", config=file).options.n_envs == 2
    assert zoo.make("ppo", "Acrobot-v1", config=f"{file}#CartPole-v1").options.n_envs == 3
    assert zoo.make("ppo", "CartPole", config=file).options.n_envs == 3
    assert zoo.make("ppo", gym.make("CartPole-v1"), config=file).options.n_envs == 3
    with pytest.warns(zoo.ZooWarning, match="tuned on CartPole-v0"):
        zoo.make("ppo", "CartPole-v1", config=write(FILE.replace("Pole-v1", "Pole-v0"), "old.yml"))
    with pytest.raises(zoo.OptionError, match="Name the entry"):
        zoo.make("ppo", lambda: gym.make("CartPole-v1"), config=file)
    with pytest.raises(zoo.OptionError, match="no entry for CartPole-v1"):
        zoo.make("ppo", "CartPole-v1", config=write("Other-v0:\n  gamma: 0.5"))


def test_atari_takes_its_own_entry_with_lives_and_whole_games_scores(write):
    text = entry("n_envs: 5") + entry(
        "env_wrapper: [stable_baselines3.common.atari_wrappers.AtariWrapper]",
        "frame_stack: 2",
        "policy: CnnPolicy",
        "policy_kwargs: dict(optimizer_class=RMSpropTFLike, optimizer_kwargs=dict(eps=1e-4),",
        "  features_extractor_kwargs=dict(features_dim=4), ortho_init=False)",
    ).replace("default", "atari")
    agent = zoo.make("vpg", "BreakoutNoFrameskip-v4", config=write(text))
    has(agent.options, {"n_envs": 1, "optimizer": "rmsprop_tf", "rms_prop_eps": 1e-4})
    has(agent.options, {"net_arch": (), "reward_clip": 1, "frame_stack": 2})
    env = agent._run.envs.source().borrowed()[0].env
    obs, info = env.reset(seed=0)
    assert not obs[0].any() and obs[1].any()
    for lives in (4, 3, 2, 1, 0):  # doing nothing loses a life only if FIRE has been pressed
        info = next(x[4] for x in (env.step(0) for _ in range(200)) if x[2])
        assert info["lives"] == lives and ("episode" in info) == (lives == 0)
        env.reset()


@pytest.mark.parametrize(
    "algorithm, lines, expected",
    [
        ("td3", ["noise_type: ornstein-uhlenbeck", "noise_std: 0.5"], {"exploration": "ou"}),
        ("td3", ["policy_kwargs: dict(net_arch=dict(pi=[3], qf=[4]))"], {"critic_arch": (4,)}),
        ("sac", ["ent_coef: auto_0.1", "train_freq: [4, step]"], {"initial_ent_coef": 0.1}),
        ("sac", ["use_sde: no", "policy_kwargs: dict(log_std_init=-3)"], {"preset": "sb3"}),
        ("crossq", ["policy_kwargs: {net_arch: [7]}"], {"net_arch": (7,), "critic_arch": None}),
        ("vpg", ["use_rms_prop: False"], {"optimizer": "adam", "adam_eps": 1e-5}),
        ("ppo", ["policy_kwargs: dict(optimizer_class=th.optim.AdamW)"], {"weight_decay": 0.01}),
        ("ppo", ["env_kwargs: {g: 5e-1}", "target_kl: None"], {"env_kwargs": {"g": 0.5}}),
        ("ppo", ["monitor_kwargs: dict(info_keywords=('a',))"], {"log_info": ("a",)}),
    ],
)
def test_other_keys(write, algorithm, lines, expected):
    has(zoo.make(algorithm, "Pendulum-v1", config=write(entry(*lines))).options, expected)


def test_the_config_of_a_trained_model(write):
    text = "!!python/object/apply:collections.OrderedDict\n- - - n_steps\n    - 9\n"
    file = write(text + "  - - policy\n    - MlpPolicy\n")
    assert zoo.make("ppo", "CartPole-v1", config=file).options.n_steps == 9


BOMB = "a: &a [1, 1]\n" + "".join(
    f"{y}: &{y} [{f'*{x},' * 9}]\n" for x, y in zip("abcdefgh", "bcdefghi", strict=True)
)


@pytest.mark.parametrize(
    "algorithm, text, message",
    [
        ("ppo", entry("use_sde: True", "policy: Mine"), "policy: Mine.*\n.*use_sde.*gSDE"),
        ("sac", entry("train_freq: [1, episode]"), "train_freq: updates counted in episodes"),
        ("sac", entry("noise_type: normal", "noise_std: 0.1"), "action noise"),
        ("sac", entry("target_update_interval: 2"), "target_update_interval"),
        ("td3", entry("policy_kwargs: dict(n_critics=1)"), "n_critics"),
        ("td3", entry("noise_std: 0.1"), "needs a noise_type"),
        ("ppo", entry("normalize: true", "frame_stack: 2"), "normalize with frame_stack"),
        ("ppo", entry("policy_kwargs: dict(surprise=1)"), "policy_kwargs.surprise"),
        ("ppo", entry("policy_kwargs: dict(net_arch=[8, dict(pi=[4])])"), "share"),
        ("ppo", entry("policy_kwargs: dict(net_arch=[8]"), "cannot be read"),
        ("ppo", entry("policy_kwargs: dict(net_arch=[8] * 10**9)"), "over 1,000"),
        ("ppo", entry("clip_range_vf: lin_0.2"), "clip_range_vf"),
        ("ppo", entry("learning_rate: lin_fast"), "default: learning_rate cannot be"),
        ("ppo", entry("gama: 0.9"), "default: ppo has no option 'gama'. Did you mean 'gamma'"),
        ("ppo", entry("gamma: 0.9", "gamma: 0.8"), "gamma is set twice, on lines 2 and 3"),
        ("ppo", entry("gamma: 0.9") * 2, "default is set twice, on lines 1 and 3"),
        ("ppo", entry("n_timesteps: 9", "total_steps: 8"), "total_steps is set by another"),
        ("ppo", entry("gamma: 0.9") + "\tn_steps: 8", "line 3 is indented with a tab"),
        ("ppo", entry("gamma: [0.9"), "not valid YAML, on line"),
        ("ppo", BOMB + entry("env_kwargs: {x: *i}"), "over 10,000 values"),
        ("ppo", "", "must hold an entry"),
        ("ppo", "default: 3", "must be a dictionary"),
        ("vpg", entry("policy_kwargs: dict(optimizer_kwargs=dict(eps=1))"), "optimizer_class"),
        ("naf", entry("gamma: 0.9"), "Stable-Baselines3 has no naf"),
    ],
)
def test_what_we_lack_or_cannot_read_is_named(write, algorithm, text, message):
    with pytest.raises(zoo.OptionError, match=message):
        zoo.make(algorithm, "Pendulum-v1", config=write(text))


def test_another_algorithms_file_is_refused(write):
    for name, message in ("ddpg.yml", "ddpg, which parity-zoo lacks"), ("a2c.yml", "vpg here"):
        with pytest.raises(zoo.OptionError, match=message):
            zoo.make("td3", "Pendulum-v1", config=write(entry("gamma: 0.9"), name))


@pytest.mark.parametrize(
    "line",
    [
        "env_wrapper: planted.Wrapper",
        "wrappers: ['planted:Wrapper']",
        "encoder: planted:Wrapper",
        "init_from: elsewhere",
        "callback: [planted.Wrapper]",
        "vec_env_wrapper: planted.Wrapper",
        "policy: planted.Wrapper",
        "policy_kwargs: dict(features_extractor_class=planted.Wrapper)",
        "policy_kwargs: __import__('planted')",
        "normalize: open('ran', 'w')",
        "gamma: !!python/object/apply:planted.Wrapper []",
        "env_wrapper: [gymnasium.wrappers.RecordVideo: {video_folder: ran}]",
    ],
)
def test_nothing_that_a_file_names_is_run(write, tmp_path, monkeypatch, line):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    write("open('ran', 'w').close()\nWrapper = None", "planted.py")
    with pytest.raises(zoo.OptionError):
        zoo.make("ppo", "CartPole-v1", config=write(entry(line)))
    assert not (tmp_path / "ran").exists()


def test_passing_wrappers_replaces_those_that_were_refused(write):
    file = write(entry("env_wrapper: [mine.Limit: {steps: 3}]"))
    with pytest.raises(zoo.OptionError, match=re.escape("wrappers=['mine:Limit(steps=3)']")):
        zoo.make("ppo", "CartPole-v1", config=file)
    agent = zoo.make("ppo", "CartPole-v1", config=file, wrappers=["TimeLimit(3)"])
    assert agent.evaluate(1).lengths[0] == 3


def test_a_toml_file_can_go_over_an_entry(write):
    file = write(f"config = '{write(FILE)}'\nclip_range = 0.1", "best.toml")
    options = zoo.make("ppo", "CartPole-v1", config=file).options
    has(options, EXPECTED | {"clip_range": 0.1, "clip_schedule": "constant"})


def test_a_sweep_gives_each_environment_its_entry(write, tmp_path):
    asked = {"algorithms": "ppo", "envs": ["CartPole-v1", "Acrobot-v1"], "seeds": 1}
    jobs = grid.plan(tmp_path / "sweep", *grid.layered(write(FILE), asked)).jobs
    assert [job.options["n_envs"] for job in jobs] == [3, 2]


def test_the_command_takes_a_file_and_points_to_our_flags(write, tmp_path, capsys):
    words = ["train", "ppo", "CartPole-v1", "--config", str(write(FILE)), "--steps", "130"]
    assert cli.main([*words, "--out", str(tmp_path / "run"), "--n-epochs", "1"]) == 0
    assert "3 x 40 = 120 steps, 2 updates" in capsys.readouterr().err
    assert zoo.load(tmp_path / "run").steps == 240
    for flag, hint in ("--n-timesteps", "Use --steps."), ("--policy_kwargs", "--net-arch"):
        assert cli.main([*words, flag, "1"]) == 2
        assert hint in capsys.readouterr().err


@pytest.mark.parametrize(
    "call, hint",
    [
        (lambda: zoo.make("ppo", "CartPole-v1", policy_kwargs={}), "'net_arch'"),
        (lambda: zoo.make("ppo", "CartPole-v1", use_sde=True), "no gSDE"),
        (lambda: zoo.make("td3", "Pendulum-v1", action_noise=None), "'noise_std'"),
        (lambda: zoo.make("ppo", "CartPole-v1", learning_rate="lin_0.1"), "lr_schedule"),
        (lambda: zoo.make("ppo", "MlpPolicy", "CartPole-v1"), "Leave MlpPolicy out"),
        (lambda: zoo.make("DQN", "CartPole-v1"), "bdq here"),
        (lambda: zoo.make("ppo", "CartPole-v1").learn(total_timesteps=9), "'steps'"),
    ],
)
def test_their_names_point_to_ours(call, hint):
    with pytest.raises(zoo.OptionError, match=hint):
        call()
