# `make docs` builds the manual into dist/manual/. The site loads nothing from another host.
site_name: rlyard
site_dir: dist/manual
use_directory_urls: false  # So that the site also works from a folder, with no server.
theme:
  name: readthedocs
  highlightjs: false  # It would come from a CDN. Pygments colours the code instead.
  navigation_depth: 2
extra_css: [style.css, code.css]
hooks: [tools/manual/hooks.py]
markdown_extensions:
  - codehilite: {guess_lang: false}
  - toc: {permalink: "#"}
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - index.md
  - Start:
      - start/benchmark.md
      - start/home.md
      - start/environment.md
  - Running:
      - guides/pipeline.md
      - guides/settings.md
      - guides/python.md
      - guides/staleness.md
      - guides/report.md
      - guides/diagnosis.md
      - guides/films.md
      - guides/upgrading.md
  - Research:
      - guides/study.md
      - guides/tuning.md
      - guides/fine-tuning.md
      - guides/collecting.md
      - guides/features.md
      - guides/multi-agent.md
      - guides/tf-agents.md
  - Bring your own:
      - guides/own-logs.md
      - guides/meters.md
      - guides/own-buildings.md
      - guides/own-rewards.md
      - guides/controllers.md
      - guides/own-algorithm.md
      - guides/moving.md
  - Deployment:
      - guides/export.md
      - guides/control.md
      - guides/container.md
      - guides/gpu.md
  - Nightly runs:
      - guides/nightly.md
      - guides/unattended.md
      - guides/records.md
      - guides/champions.md
      - guides/serving.md
      - guides/notices.md
      - guides/clean-up.md
  - Tasks:
      - tasks/district.md
      - tasks/heat.md
      - tasks/site.md
      - tasks/gymnasium.md
      - tasks/logs.md
      - tasks/netdefence.md
      - tasks/cage2.md
  - Algorithms:
      - algorithms/ppo.md
      - algorithms/sac.md
      - algorithms/bc.md
      - algorithms/iql.md
      - algorithms/decision-transformer.md
      - algorithms/dreamer.md
      - algorithms/mbmpo.md
      - algorithms/mappo.md
      - algorithms/self-play.md
      - algorithms/apg.md
      - algorithms/mpc.md
      - algorithms/rules.md
      - algorithms/oracle.md
  - Reference:
      - reference/commands.md
      - reference/params.md
      - reference/python.md
      - reference/formats.md
      - reference/environment-variables.md
  - The project:
      - results.md
      - repository/benchmarks/README.md  # The hooks copy these two from outside docs/.
      - repository/CHANGELOG.md
      - architecture.md
      - guides/add-algorithm.md
