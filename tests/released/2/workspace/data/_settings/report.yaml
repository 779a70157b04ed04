format_version: 1
params:
  seeds:
  - 0
facts:
  tasks:
    district:
      kind: district
      config:
        train: citylearn_challenge_2022_phase_1
        validation: citylearn_challenge_2022_phase_2
        test: citylearn_challenge_2022_phase_3
        data: inputs/district/schema.json
        split:
          by: time
          shares:
          - 0.6
          - 0.2
          - 0.2
        meters: {}
        currency: null
        days: null
        rules: challenge-2022
        engine: fast
        reward: score
      has_logs: false
      controllers:
      - idle
      is_seeded:
        apg: true
        dreamer: true
        dt: true
        mbmpo: true
        mpc: false
        hourly_rule: false
      learners:
        dt:
          algorithm: dt
          seeded: true
        hourly_rule:
          algorithm: hourly_rule
          seeded: false
    continuous:
      kind: gymnasium
      config:
        environments:
          continuous: plants:Tank
        episodes:
          train: 2
          validation: 2
          test: 2
        time_limit: 10000
      has_logs: false
      controllers:
      - idle
      is_seeded:
        apg: true
        dreamer: true
        dt: true
        mbmpo: true
        mpc: false
        hourly_rule: false
      learners:
        dt:
          algorithm: dt
          seeded: true
  games: []
code:
  envs/citylearn/excludes.txt: 1bdc017e2e9b358a251d6dbec5dee8e2
  envs/citylearn/extra.txt: eb47ebb317edef559269d6bd560a92d2
  envs/citylearn/lock.txt: 7d8250be53e6c6abbf59b457ef0216d9
  envs/citylearn/overrides.txt: 5e709926e450e1695a364d58939e394f
  envs/citylearn-2022/extra.txt: eb47ebb317edef559269d6bd560a92d2
  envs/citylearn-2022/lock.txt: c510851877129024ea5701343e3bc4d2
  envs/citylearn-2022/overrides.txt: 40449538840aab5cda0a183a49ee3a7e
  src/rlyard/agents/dt/__init__.py: 9bb069fb345a62ff7b289258ce0404d6
  src/rlyard/agents/dt/config.py: f59c5f8408166c86f62df552b15ff322
  src/rlyard/agents/dt/cpu_acting.py: 6d01da40b0d25455cdf677157aaf49ac
  src/rlyard/agents/dt/dropout.py: 3495629cb3dfd37b431718f48368390c
  src/rlyard/agents/dt/exporting.py: 343c2c4564af21918faaffb0990b1373
  src/rlyard/agents/dt/model.py: 98ada5fec2df8e62863ddd02ed51fecf
  src/rlyard/agents/dt/policy.py: 6813d33575522a961062b963b95ffa9a
  src/rlyard/agents/dt/training.py: 0baa4506bbf88df0449d0f661fefcee1
  src/rlyard/agents/dt/windows.py: fa86f051b7076f7a47b632f5450979e7
  src/rlyard/agents/registry.py: 85a415456dbbf947f3a10c3ea85f8b5b
  src/rlyard/agents/rules/__init__.py: 9dcd6255be12236d7bcf7ba0b8e08238
  src/rlyard/agents/rules/config.py: 7b89162d7fb2246e2e79909b0843343e
  src/rlyard/agents/rules/hourly.py: 5a74371dcd7f035f6076da1334ad33de
  src/rlyard/agents/rules/simple.py: dfe9c295e576099bba3fae4b54b9563d
  src/rlyard/data/episodes.py: 5b522feef3aa048d2d8f2b7ef050f6f5
  src/rlyard/evaluation/aggregates.py: 85f9cd6a6fb16fed2df7a4227a6fa57d
  src/rlyard/evaluation/costs.py: a0fe7f098e48b8e46e2ba40631f9bf9a
  src/rlyard/evaluation/leaderboard.py: 69070c4ca17f837ebf194595bc4f2883
  src/rlyard/evaluation/plots.py: 9c9c882119bedcbbba3709f22ae94db0
  src/rlyard/evaluation/report/__init__.py: 7e96d6144f26a5db2acd553bd6b51400
  src/rlyard/evaluation/report/charts.py: e896716a768cdda1ac97494e19dcc234
  src/rlyard/evaluation/report/comparisons.py: b2ccfde3ee5d4ad403636caa402c6d84
  src/rlyard/evaluation/report/page.py: 372236348f85c285e5cde6010e63e908
  src/rlyard/evaluation/report/ranking.py: 166c2412df974d67a4cfdc4784309c9a
  src/rlyard/evaluation/report/study.py: 273ed7df3ad8ecc7dcc226544fdc91e0
  src/rlyard/evaluation/report/templates/across.html: 7b13185de7deecdbcea9a627ea4bff13
  src/rlyard/evaluation/report/templates/answer.html: dcd2cdd4952ac81142017f4d1726a272
  src/rlyard/evaluation/report/templates/details.html: 72f505b3e4a0dd6a168476d9732d277c
  src/rlyard/evaluation/report/templates/page.html: 3ce87f660ff553955976e1cf5119384c
  src/rlyard/evaluation/report/templates/style.css: 6bc02da67329d94c73fb57ce104b9cf7
  src/rlyard/evaluation/tables.py: 43d946ea657ab51a199d2b97cee1ab53
  src/rlyard/learning/acting.py: 010f482d748f15b3b8385f637bdc410d
  src/rlyard/learning/algorithm.py: 7f3d7d05a64950d092f4aecd7c94f053
  src/rlyard/learning/features.py: bc9ff020678cf132c4f1ab2e8e69330e
  src/rlyard/learning/fit.py: 876caeeed45af9d96337e23646c8a287
  src/rlyard/learning/job.py: 65e29781b74efdd1307da11ecc248443
  src/rlyard/learning/metrics.py: 86c19f6e6a5c21ed986d3628e29f7c44
  src/rlyard/learning/networks.py: ef7d3a64378ac72dee80121d8cb80517
  src/rlyard/learning/policy_folders.py: 0bc35f2c1855d43191fcee7e7046bbdb
  src/rlyard/learning/policy_step.py: 3cd727fc1ceefc0ee7c8333b3559cf02
  src/rlyard/learning/resuming.py: 89d303cf1cc397d769d38dfe517f624f
  src/rlyard/learning/trainer.py: 85dce0974715e61b9c67e524c9615edd
  src/rlyard/learning/validation.py: f9371673c3aafa92799f1ed5b84a5c93
  src/rlyard/system/cells.py: fe9423f36fe4cbce0ff248bc0a38c4f6
  src/rlyard/system/charts.py: 0b8619382b802d48711b522f6351c2fd
  src/rlyard/system/checkpoints.py: 42e6a0eba5b8a809119df8ee0dc1f412
  src/rlyard/system/cores.py: 40a618aff566b8f65a72643c41c47ca2
  src/rlyard/system/csv_rows.py: 02c98cf5651048ad3fdb3b955cd7c54d
  src/rlyard/system/csv_writing.py: 4ab8d26df0444d82bd268cf4cc4c17d6
  src/rlyard/system/devices.py: 01e0cec6c8ee1f73f7ac52d7d31ac84f
  src/rlyard/system/durations.py: 8868effebde3ab711bf61554cedcd739
  src/rlyard/system/errors.py: 79b0c7996455959db1cc9302e487bb84
  src/rlyard/system/files.py: 5a0c70f7ac154a7b86f294ff351ec7a8
  src/rlyard/system/limits.py: dce3234859db3aabc221f803aa87058e
  src/rlyard/system/locations.py: 0f007f83355527bae494be49a59fab0d
  src/rlyard/system/memory.py: 5a22ee5d0b7a6b9a2ac95f7b54bbd685
  src/rlyard/system/plugins.py: f122c7623a5557c3ef81eb648a147947
  src/rlyard/system/seeding.py: be1243585730143b0528d59d68568181
  src/rlyard/system/settings.py: 6d92bcc36008fa622ad9bd8655368232
  src/rlyard/system/side_envs.py: 2540312662cb9d37315a541d007611de
  src/rlyard/system/side_worker.py: 16e83af0e6e8ce4a9c64cb4c8a165423
  src/rlyard/system/tables.py: 8e8f2a5aa1955e382203faf2eeb079fb
  src/rlyard/system/timestamps.py: 4645b010ed7c680c7bf65656c39f69ba
  src/rlyard/system/totals.py: 736bf70b1d4e30d17bd09ff087e4736e
  src/rlyard/system/workbooks.py: 34802a34f77bf40b53bcfbc0cae2cc26
  src/rlyard/tasks/contract.py: 85d9dce401c9fab71a915d474cfca46d
  src/rlyard/tasks/district/__init__.py: 11cf59854761093e7a78f486920559c1
  src/rlyard/tasks/district/bills.py: 00710d995a5646cccc7b9525b366ceed
  src/rlyard/tasks/district/columns.py: 7857abb856a3765d3d9519e6c1051608
  src/rlyard/tasks/district/config.py: d808dd9d23754d7703ec2ebe238af598
  src/rlyard/tasks/district/coverage.py: 28b3cb1133bdd4db09f42d1817143476
  src/rlyard/tasks/district/defaults.yaml: 29d6e4cab9d05970c55edc6027be4b50
  src/rlyard/tasks/district/engine.py: 35673c28d795b67d4b462de70a0bbaef
  src/rlyard/tasks/district/env.py: a20fe72e4bc51c362f8963d2c9baeab3
  src/rlyard/tasks/district/equipment.py: 4e193340aff026c4ccba05246dbac0a6
  src/rlyard/tasks/district/fast_engine.py: 49e485e9b2863f01c96f9dece239de6b
  src/rlyard/tasks/district/meters/assembly.py: 2f727dd8f5c1c096ae0206eeb0212759
  src/rlyard/tasks/district/meters/batteries.py: e1d1381466b13ea68b19134193b4bfeb
  src/rlyard/tasks/district/meters/config.py: 2efc3087c70444fb811d3a555d4178fc
  src/rlyard/tasks/district/observation_table.py: f2531c6ea935fa460287f1438a65818e
  src/rlyard/tasks/district/observations.py: f1b0b9ae7f06b22c79494ea754c9acc8
  src/rlyard/tasks/district/physics.py: c6a9fd5cb5a898aaa4da0019b6344743
  src/rlyard/tasks/district/plant.py: 1a3cbefa607f2d3c67b9ade2eaa7315a
  src/rlyard/tasks/district/preparing.py: c402225f418f778a17644fe751c5e2a4
  src/rlyard/tasks/district/real_engine.py: 7ee6e0c9f00cbd44723fbfe4ca69af41
  src/rlyard/tasks/district/real_worker.py: d0f8c8060d7655f82299352ea36143bb
  src/rlyard/tasks/district/report/sections.html: fa1dfa0a7b5b15041633edf3e93f9490
  src/rlyard/tasks/district/report/sections.py: cb2d46d2b808e1d8a51cae984143dcdb
  src/rlyard/tasks/district/report/week_chart.py: 922fe9c7112a79bc5b1f94a8f99f6752
  src/rlyard/tasks/district/report/yearly_savings.py: 34dd851f6012168badefdb4da187bbbc
  src/rlyard/tasks/district/reward.py: a7a1804acfd19defb83b8914fc82f16d
  src/rlyard/tasks/district/rules.py: a6f7054034c35687ad43eaeb39dd45b9
  src/rlyard/tasks/district/savings.py: 281a8a2ce1748c67703f3f4ee9256fb2
  src/rlyard/tasks/district/schema.py: 456e028df319d814729ee4540e259e93
  src/rlyard/tasks/district/schema_repairs.py: b09b76b3a40bfd703c3b7b5aa56c52d1
  src/rlyard/tasks/district/score.py: f8f2acc9430ce7ad5ddaa87b64558986
  src/rlyard/tasks/district/self_consumption.py: 01bda604448d06eee545997a31a18c13
  src/rlyard/tasks/district/sets.py: 510c4467dc866f957b8fc87861e81895
  src/rlyard/tasks/district/sources.py: 0b75ec1d02a0e1cbef5e195927efc76d
  src/rlyard/tasks/district/splitting.py: 328923cd8ebd0c2da23ad059075e8440
  src/rlyard/tasks/district/task.py: 5208a878c08b4e32d758f62aa321160d
  src/rlyard/tasks/district/team.py: 52d5bdb87769720e48220efa25223624
  src/rlyard/tasks/district/thermal/coverage.py: f27f0d0819a2c243376cd743f42226b5
  src/rlyard/tasks/district/thermal/devices.py: c7db50b81c981965f6ab5b90cffb14fe
  src/rlyard/tasks/district/thermal/engine.py: 2925be667a06984e164edfd5dc45c275
  src/rlyard/tasks/district/thermal/laws.py: f8768265d5a6688fe37477fc710a2295
  src/rlyard/tasks/district/thermal/lstm.py: e470648263396aeb9884c52526b21c23
  src/rlyard/tasks/district/thermal/outages.py: 4822cb7b5d3d4a815fb7d6bcad9cfb8f
  src/rlyard/tasks/district/thermal/reward.py: 6b8e0983f6d12c8288e5bbb2c1d20422
  src/rlyard/tasks/district/thermal/score.py: c4b296f490a865f0d044062ff40a2690
  src/rlyard/tasks/district/thermal/temperature.py: 700a653e1409d86aff5045769c29a5bd
  src/rlyard/tasks/district/units.py: 2ac3447882133c00b45dd5c7bcd33988
  src/rlyard/tasks/features/compiled.py: ca7a61410e940af1beaf982e10c3b490
  src/rlyard/tasks/features/definition.py: ac69d43b33212c4b4545a485bc653a14
  src/rlyard/tasks/features/streams.py: aef337ec6d1d155ce889d8c2dfa54a6c
  src/rlyard/tasks/formulas.py: 81f6b5a264ac282d3725cc2d9cb51ae1
  src/rlyard/tasks/gymnasium/config.py: c67af68e5ce05197c68545eae9d1c2f8
  src/rlyard/tasks/gymnasium/env.py: 4fba0a4a50df07eac87fdd3e7ca63629
  src/rlyard/tasks/gymnasium/spaces.py: c117e6e3c7ee5f69a4b8bb5a04ccb7cd
  src/rlyard/tasks/gymnasium/task.py: 853e0830fb14355984099db151d48948
  src/rlyard/tasks/gymnasium/workers.py: e49558ddbd0c8b9e6ae0fa18937cf076
  src/rlyard/tasks/gymnasium/wrappers.py: fd18cdf88073dc821505d14780aab019
  src/rlyard/tasks/interface.py: c90fea49645948db97da9f7b3ab4fe34
  src/rlyard/tasks/loading.py: 034f99ef5da49c0695f623f9895a85cb
  src/rlyard/tasks/meters/balance.py: 0c0ed4c06bb857c4868d76ce3e9d213b
  src/rlyard/tasks/meters/channels.py: c77ac97b1460c68c0c8164406a9b7cc2
  src/rlyard/tasks/meters/clocks.py: 70a675fcaf383cffc56c9897e4d32989
  src/rlyard/tasks/meters/config.py: c6f936aeb09c050b49970c92c41642a7
  src/rlyard/tasks/meters/exports.py: bcc451aacb5a5c17a54bb9161e41295e
  src/rlyard/tasks/meters/files.py: cb32d8de2aaf13a698291847bbb9916f
  src/rlyard/tasks/meters/flows.py: 276947faaea29df021e122e8408321ac
  src/rlyard/tasks/meters/gaps.py: 1df5ef3ed8f53e079cd3a3ca9d2c05b8
  src/rlyard/tasks/meters/headers.py: fb02621691dda0865b6bf342e70c2a78
  src/rlyard/tasks/meters/joining.py: da671b2dc652fa7937a895f48adc7872
  src/rlyard/tasks/meters/layouts/__init__.py: 42f13b1906b3409cde4d04da1a8ae1ee
  src/rlyard/tasks/meters/layouts/blocks.py: 963662b43cec16dff2c7073bed2d75bf
  src/rlyard/tasks/meters/layouts/day_rows.py: c6e1e0889417ec504cbaa0bc11758eca
  src/rlyard/tasks/meters/layouts/green_button.py: 33ae4c934e2572b36b6ec98f1ccc78cc
  src/rlyard/tasks/meters/layouts/nem12.py: c62ee77344010fe77030d69fbd823efd
  src/rlyard/tasks/meters/layouts/registers.py: 8ace93f7b9a70f3a684264110615804f
  src/rlyard/tasks/meters/powers.py: 46b2d05a6edccad34a15646f1621a44f
  src/rlyard/tasks/meters/roles.py: deeb9d7655e2a87702f8edff7e6b75d7
  src/rlyard/tasks/meters/samples.py: 0f5e56317e5affd6ee55d06fdce5e8e6
  src/rlyard/tasks/meters/series.py: 12378b9ecda044267973116b03697e0a
  src/rlyard/tasks/meters/shapes.py: d1ae1d331140fb3e032aa0a940793200
  src/rlyard/tasks/meters/side_series.py: 9ef1933e8c0110fc36d46ff310b0038c
  src/rlyard/tasks/meters/time_columns.py: bbb911eb5e192ee864ac0bef0b52bc86
  src/rlyard/tasks/meters/timeline.py: 2ad74fe14cd7d27eace397074417a760
  src/rlyard/tasks/meters/vocabulary.py: 164312b1f4d1b15feb95d5c1ec0e79e1
  src/rlyard/tasks/reporting.py: 4bb16ae8e19963b20683797e588cd47c
  src/rlyard/tasks/rollout.py: 5fe9617c2a1329cc38df4226a0dbcb3d
  src/rlyard/tasks/scorer.py: ab31f1dfa804e6b508481a94492a15af
  src/rlyard/tasks/teams.py: a8e0f71de99825d5387ba8a520b6f5bf
