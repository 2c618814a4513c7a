"""A callback that logs to MLflow: pip install mlflow, run this, then `mlflow ui`."""

import mlflow

import zoo


class LogToMLflow:
    def __init__(self) -> None:
        self.logged = 0.0  # the step of the last row

    def __call__(self, agent: zoo.Agent) -> None:
        row = agent.metrics  # a new one comes every log_freq steps
        if (step := row.pop("step", 0)) > self.logged:
            episodes = agent.episodes
            if len(returns := episodes[episodes[:, 0] > self.logged, 1]):
                row["return"] = returns.mean()
            mlflow.log_metrics(row, step=int(step))
            self.logged = step


def train(steps: int) -> zoo.Agent:
    agent = zoo.make("ppo", "CartPole-v1", total_steps=steps)
    with mlflow.start_run():
        mlflow.log_params(agent.options.model_dump() | {"backend": agent.backend})
        return agent.learn(callback=LogToMLflow(), progress=True)


if __name__ == "__main__":
    train(50_000)
