<!-- What a scene adds to an arm. scene.py sets the table's height, and the object's size and mass. -->
<mujoco model="table">
  <worldbody>
    <light type="directional" pos="0 0 3" dir="-0.2 0.3 -1"/>
    <!-- With more friction, a pushed cube tips over. With a harder surface, a pinched one jumps away. -->
    <geom name="table" type="plane" size="0 0 1" rgba="0.5 0.55 0.6 1" friction="0.5" solref="0.01 1"
          priority="1" contype="65535" conaffinity="65535"/>
    <body name="goal" mocap="true">
      <site name="goal" type="sphere" rgba="0.9 0.1 0.1 0.7"/>
    </body>
    <body name="object" pos="0 0 100">
      <freejoint name="object"/>
      <geom name="object" type="box" size="1 1 1" rgba="0.1 0.7 0.2 1" condim="4" solref="0.01 1"
            solimp="0.9 0.999 0.002" contype="65535" conaffinity="65535"/>
    </body>
  </worldbody>
</mujoco>
