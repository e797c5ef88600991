<!-- A desktop arm with six hinges and a parallel gripper. It stands for no product. -->
<mujoco model="small arm">
  <compiler angle="radian"/>
  <default>
    <joint armature="0.03" damping="0.5"/>
    <geom type="capsule" size="0.016" density="600" rgba="0.95 0.55 0.15 1"/>
    <position kp="100" kv="2.5" forcerange="-5 5" inheritrange="1"/>
    <default class="finger">
      <joint type="slide" range="0 0.03" armature="0.2" damping="10"/>
      <geom type="box" size="0.004 0.008 0.025" rgba="0.2 0.2 0.2 1"/>
      <position kp="600" kv="10" forcerange="-15 15"/>
    </default>
  </default>
  <worldbody>
    <body name="base">
      <geom type="cylinder" size="0.045 0.02" pos="0 0 0.02" rgba="0.2 0.2 0.2 1"/>
      <body name="turret" pos="0 0 0.06">
        <joint name="waist" axis="0 0 1" range="-2.6 2.6"/>
        <geom fromto="0 0 0.01 0 0 0.05" size="0.025"/>
        <body name="upper_arm" pos="0 0 0.06">
          <joint name="shoulder" axis="0 1 0" range="-1.6 1.6"/>
          <geom fromto="0 0 0 0 0 0.18"/>
          <body name="forearm" pos="0 0 0.18">
            <joint name="elbow" axis="0 1 0" range="-1.5 1.3"/>
            <geom fromto="0 0 0 0.08 0 0"/>
            <body name="cuff" pos="0.09 0 0">
              <joint name="forearm_roll" axis="1 0 0" range="-2.6 2.6"/>
              <geom fromto="0 0 0 0.08 0 0" size="0.013"/>
              <body name="wrist" pos="0.09 0 0">
                <joint name="wrist_pitch" axis="0 1 0" range="-2 2"/>
                <geom fromto="0 0 0 0.025 0 0"/>
                <body name="hand" pos="0.05 0 0" euler="0 1.5707963 0">
                  <joint name="wrist_roll" axis="0 0 1" range="-2.6 2.6"/>
                  <geom type="box" size="0.04 0.012 0.008"/>
                  <body name="left_finger" pos="0.004 0 0.033" childclass="finger">
                    <joint name="left_finger" axis="1 0 0"/>
                    <geom/>
                  </body>
                  <body name="right_finger" pos="-0.004 0 0.033" childclass="finger">
                    <joint name="right_finger" axis="-1 0 0"/>
                    <geom/>
                  </body>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position joint="waist"/>
    <position joint="shoulder"/>
    <position joint="elbow"/>
    <position joint="forearm_roll"/>
    <position joint="wrist_pitch"/>
    <position joint="wrist_roll"/>
    <position joint="left_finger" class="finger"/>
    <position joint="right_finger" class="finger"/>
  </actuator>
</mujoco>
