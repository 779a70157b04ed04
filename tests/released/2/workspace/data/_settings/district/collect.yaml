format_version: 1
params:
  collect:
    mix:
      apg:
        policy: apg
        level: 1.0
        weight: 4.0
        noise: 0.02
        scale:
        - 1.0
        - 1.0
      apg_scaled:
        policy: apg
        level: 1.0
        weight: 5.0
        noise: 0.02
        scale:
        - -0.3
        - 1.2
      mpc:
        policy: mpc
        level: 1.0
        weight: 1.0
        noise: 0.0
        scale:
        - 1.0
        - 1.0
      hourly_scaled:
        policy: hourly_rule
        level: 1.0
        weight: 4.0
        noise: 0.02
        scale:
        - -0.5
        - 1.3
      greedy_scaled:
        policy: greedy_rule
        level: 1.0
        weight: 1.0
        noise: 0.03
        scale:
        - 0.0
        - 1.1
      random:
        policy: random
        level: 1.0
        weight: 1.0
        noise: 0.0
        scale:
        - 1.0
        - 1.0
    episodes: 3
    sequence_length: 720
    seed: 0
facts:
  teachers:
    apg: models/district/apg/seed-0
    mpc: models/district/mpc
    hourly_rule: models/district/hourly_rule
code:
  envs/citylearn/excludes.txt: 1bdc017e2e9b358a251d6dbec5dee8e2
  envs/citylearn/extra.txt: eb47ebb317edef559269d6bd560a92d2
  envs/citylearn/lock.txt: 7d8250be53e6c6abbf59b457ef0216d9
  envs/citylearn/overrides.txt: 5e709926e450e1695a364d58939e394f
  envs/citylearn-2022/extra.txt: eb47ebb317edef559269d6bd560a92d2
  envs/citylearn-2022/lock.txt: c510851877129024ea5701343e3bc4d2
  envs/citylearn-2022/overrides.txt: 40449538840aab5cda0a183a49ee3a7e
  src/rlyard/agents/apg/__init__.py: d369efae4ce5f05f4f543195703ad8eb
  src/rlyard/agents/apg/compiled_history.py: 85c18a35aa07a217939192c360c8892e
  src/rlyard/agents/apg/config.py: 86139d64e593b17d6a633e753a206268
  src/rlyard/agents/apg/cpu_acting.py: 3e67d14fcb936fc601d826c8d0d88fcd
  src/rlyard/agents/apg/districts.py: 352648adb7dd377441034a1c5dd14af2
  src/rlyard/agents/apg/exporting.py: b42a32af874d05f04c4e9aa3325f5ce4
  src/rlyard/agents/apg/history.py: cb78ca96b0aef7ebae55806687345ff9
  src/rlyard/agents/apg/network.py: 2c9351afa444cf6c563ad28b730bf253
  src/rlyard/agents/apg/objective.py: 9263b170b36352251277eed0f948b900
  src/rlyard/agents/apg/policy.py: 86e549a198b06d1f72598f869ed795df
  src/rlyard/agents/apg/simulation.py: 6953d8827e3d1f06c9751304ad73c9ff
  src/rlyard/agents/apg/training.py: e3ad180b62824e4357159870edbefc19
  src/rlyard/agents/apg/unrolling.py: 3e112945a6e251e247f80b809aaf36f0
  src/rlyard/agents/loading.py: 073fdfa825b775134e43fe6d115a7955
  src/rlyard/agents/mpc/__init__.py: 39f7a6460a28c784c8bac59bf00dba7d
  src/rlyard/agents/mpc/config.py: 766ecbb1ab5b88577ba18a65e3b70b15
  src/rlyard/agents/mpc/forecasting.py: c7756c9b7d0fa5760da35472955c2a2d
  src/rlyard/agents/mpc/planning.py: 7babef90123c2f42ed61db09006f6794
  src/rlyard/agents/mpc/policy.py: ac9151530a82a9d088fdcb49acf9b371
  src/rlyard/agents/registry.py: 85a415456dbbf947f3a10c3ea85f8b5b
  src/rlyard/agents/rules/__init__.py: 9dcd6255be12236d7bcf7ba0b8e08238
  src/rlyard/agents/rules/config.py: 7b89162d7fb2246e2e79909b0843343e
  src/rlyard/agents/rules/hourly.py: 5a74371dcd7f035f6076da1334ad33de
  src/rlyard/agents/rules/noise.py: cad7a09b65e19f71e57b1b1d1545ffea
  src/rlyard/agents/rules/simple.py: dfe9c295e576099bba3fae4b54b9563d
  src/rlyard/agents/starter_kit.py: 07e5ae9354e2e868be50c5f4b9698c1a
  src/rlyard/agents/teaching.py: 3c57b64e791260a9b8d89f67b99b7623
  src/rlyard/data/collection.py: 46f71ce1aa4461f8931ae9eaf25064e0
  src/rlyard/data/episodes.py: 5b522feef3aa048d2d8f2b7ef050f6f5
  src/rlyard/data/mix.py: 2737b65e8c7c0c2e610b359513f82156
  src/rlyard/data/storage.py: fb8549e2a45d74cef6ab5990a719df4e
  src/rlyard/learning/acting.py: 010f482d748f15b3b8385f637bdc410d
  src/rlyard/learning/algorithm.py: 7f3d7d05a64950d092f4aecd7c94f053
  src/rlyard/learning/features.py: bc9ff020678cf132c4f1ab2e8e69330e
  src/rlyard/learning/fit.py: 876caeeed45af9d96337e23646c8a287
  src/rlyard/learning/levels.py: 238c92c457d2b6f6680fd36b7e241c0f
  src/rlyard/learning/metrics.py: 86c19f6e6a5c21ed986d3628e29f7c44
  src/rlyard/learning/muon.py: 8a807dd34eb540dd0e1af1602a23ac61
  src/rlyard/learning/networks.py: ef7d3a64378ac72dee80121d8cb80517
  src/rlyard/learning/policy_folders.py: 0bc35f2c1855d43191fcee7e7046bbdb
  src/rlyard/learning/policy_step.py: 3cd727fc1ceefc0ee7c8333b3559cf02
  src/rlyard/learning/resuming.py: 89d303cf1cc397d769d38dfe517f624f
  src/rlyard/learning/trainer.py: 85dce0974715e61b9c67e524c9615edd
  src/rlyard/learning/validation.py: f9371673c3aafa92799f1ed5b84a5c93
  src/rlyard/system/cells.py: fe9423f36fe4cbce0ff248bc0a38c4f6
  src/rlyard/system/checkpoints.py: 42e6a0eba5b8a809119df8ee0dc1f412
  src/rlyard/system/csv_rows.py: 02c98cf5651048ad3fdb3b955cd7c54d
  src/rlyard/system/csv_writing.py: 4ab8d26df0444d82bd268cf4cc4c17d6
  src/rlyard/system/devices.py: 01e0cec6c8ee1f73f7ac52d7d31ac84f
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
  src/rlyard/system/workbooks.py: 34802a34f77bf40b53bcfbc0cae2cc26
  src/rlyard/tasks/contract.py: 85d9dce401c9fab71a915d474cfca46d
  src/rlyard/tasks/district/columns.py: 7857abb856a3765d3d9519e6c1051608
  src/rlyard/tasks/district/config.py: d808dd9d23754d7703ec2ebe238af598
  src/rlyard/tasks/district/coverage.py: 28b3cb1133bdd4db09f42d1817143476
  src/rlyard/tasks/district/differentiable.py: 39fdae47eb4c6705f1ae6b51e54c934b
  src/rlyard/tasks/district/engine.py: 35673c28d795b67d4b462de70a0bbaef
  src/rlyard/tasks/district/env.py: a20fe72e4bc51c362f8963d2c9baeab3
  src/rlyard/tasks/district/equipment.py: 4e193340aff026c4ccba05246dbac0a6
  src/rlyard/tasks/district/fast_engine.py: 49e485e9b2863f01c96f9dece239de6b
  src/rlyard/tasks/district/meters/config.py: 2efc3087c70444fb811d3a555d4178fc
  src/rlyard/tasks/district/observation_table.py: f2531c6ea935fa460287f1438a65818e
  src/rlyard/tasks/district/observations.py: f1b0b9ae7f06b22c79494ea754c9acc8
  src/rlyard/tasks/district/physics.py: c6a9fd5cb5a898aaa4da0019b6344743
  src/rlyard/tasks/district/plant.py: 1a3cbefa607f2d3c67b9ade2eaa7315a
  src/rlyard/tasks/district/real_engine.py: 7ee6e0c9f00cbd44723fbfe4ca69af41
  src/rlyard/tasks/district/real_worker.py: d0f8c8060d7655f82299352ea36143bb
  src/rlyard/tasks/district/reward.py: a7a1804acfd19defb83b8914fc82f16d
  src/rlyard/tasks/district/rules.py: a6f7054034c35687ad43eaeb39dd45b9
  src/rlyard/tasks/district/schema.py: 456e028df319d814729ee4540e259e93
  src/rlyard/tasks/district/schema_repairs.py: b09b76b3a40bfd703c3b7b5aa56c52d1
  src/rlyard/tasks/district/score.py: f8f2acc9430ce7ad5ddaa87b64558986
  src/rlyard/tasks/district/sets.py: 510c4467dc866f957b8fc87861e81895
  src/rlyard/tasks/district/sources.py: 0b75ec1d02a0e1cbef5e195927efc76d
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
  src/rlyard/tasks/features/compiled.py: ca7a61410e940af1beaf982e10c3b490
  src/rlyard/tasks/features/definition.py: ac69d43b33212c4b4545a485bc653a14
  src/rlyard/tasks/features/streams.py: aef337ec6d1d155ce889d8c2dfa54a6c
  src/rlyard/tasks/formulas.py: 81f6b5a264ac282d3725cc2d9cb51ae1
  src/rlyard/tasks/interface.py: c90fea49645948db97da9f7b3ab4fe34
  src/rlyard/tasks/loading.py: 034f99ef5da49c0695f623f9895a85cb
  src/rlyard/tasks/meters/config.py: c6f936aeb09c050b49970c92c41642a7
  src/rlyard/tasks/meters/files.py: cb32d8de2aaf13a698291847bbb9916f
  src/rlyard/tasks/rollout.py: 5fe9617c2a1329cc38df4226a0dbcb3d
  src/rlyard/tasks/teams.py: a8e0f71de99825d5387ba8a520b6f5bf
