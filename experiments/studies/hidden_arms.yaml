# Arms behind a wrapper, by their id alone. ARMS names the folder of arm_files.py.
# The ViperX, the YAM and the UR5e were not run in these forms until the code was final.
common: env=custom cores=1 env.workers=0 env.id=experiments.suite:HiddenArm-v0 total_steps=100000
jobs: 2
seeds: [2901, 2902, 2903]
score_episodes: 200
variants:
  small arm, joint targets: env.kwargs.control=joints
  small arm, steps of the tool: env.kwargs.control=tool
  SO-101, steps of the tool: env.kwargs.control=tool env.kwargs.file=${oc.env:ARMS}/so101_menagerie/so101.xml
  ViperX, steps of the tool: env.kwargs.control=tool env.kwargs.file=${oc.env:ARMS}/gym_aloha/assets/viperx.xml
  small arm, changes of the joints: env.kwargs.control=changes
  small arm, changes of the targets: env.kwargs.control=sums
  YAM, changes of the joints: env.kwargs.control=changes env.kwargs.file=${oc.env:ARMS}/mjlab/asset_zoo/robots/i2rt_yam/xmls/yam.xml
  UR5e, changes of the targets: env.kwargs.control=sums env.kwargs.file=${oc.env:ARMS}/ur5e.xml
